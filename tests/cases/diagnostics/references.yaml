name: references
args: {image: app}
steps:
  - {id: approve, gate: Go?}
  - id: deploy
    when: $aprove.approved
    run: |
      echo ${args.image}
      echo ${args.imgae} ${biuld.json} ${approve.json[0]} ${image}
  - id: ask
    spawn: Use ${image}, ${item}, ${1 + 2} and ${args.extra}
  - id: pick
    transform: $deploy.json[0]
