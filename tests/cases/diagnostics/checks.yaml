name: checks
steps:
  - {id: judge, spawn: Is it right?, check: true}
  - {id: push, run: make test && git push, check: true}
  - {id: deploy, run: ./deploy, ships: true, check: true}
  - {id: test, run: make test, check: yes}
