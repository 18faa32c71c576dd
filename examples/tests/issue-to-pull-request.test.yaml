pipeline: ../issue-to-pull-request.yaml

tests:
  - name: passes a rejection's comment on, and merges after a yes
    args: {number: 7}
    mocks:
      forge:
        issue: {output: {title: Words are counted by case, body: See the tests.}}
    gates:
      approve: [{approved: false, comment: Add a test}, true]
    assert:
      status: completed
      steps:
        fix: [{runs: 2}, {round: 2, promptContains: Add a test}]
        merge: completed
        tell: skipped

  - name: tells the issue when the checks never pass
    args: {number: 7}
    mocks:
      run:
        checks: {status: failed, stdout: lint is red}
    assert:
      status: failed
      steps:
        fix: [{runs: 3}, {round: 2, promptContains: lint is red}]
        tell: completed

  - name: merges nothing if every attempt is rejected
    args: {number: 7}
    gates: {approve: false}
    assert:
      status: failed
      steps:
        fix: {runs: 4}
        merge: {runs: 0}
