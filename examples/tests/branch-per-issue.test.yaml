pipeline: ../branch-per-issue.yaml
tests:
  - name: fixes and tests each issue
    mocks:
      run:
        open: {output: [{number: 7, title: Typo, body: In the help.}]}
      spawn:
        fix: {output: Fixed.}
    gates:
      approve: true
    assert:
      status: completed
      steps: {test: completed}
