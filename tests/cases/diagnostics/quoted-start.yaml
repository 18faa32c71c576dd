name: quoted-start
steps:
  - id: a
    when: "bug" in $args.labels
    run: echo
