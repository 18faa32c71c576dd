
name: publish
deploy:
  git: {name: Night Shift, email: night@example.invalid}
  repository: {branch: main}
steps:
  - id: edit
    run: |
      git switch --quiet --create work
      echo committed > first.txt && git add first.txt && git commit --quiet -m First
      echo new > untracked.txt
  - {id: approve, gate: Keep the edit?}
  - id: publish
    when: $approve.approved
    run: git branch --show-current; cat first.txt untracked.txt
