pipeline: ../issue-to-pull-request.yaml

tests:
  - name: passes a rejection's comment on, and cleans up at the end
    args: {issue: 7}
    mocks:
      run:
        issue: {output: {title: Words are counted by case, body: See the tests.}}
        open: {stdout: "Creating a pull request\npull/1"}
    gates:
      approve: [{approved: false, comment: Add a test}, true]
    assert:
      status: completed
      steps:
        mend: [{runs: 2}, {round: 2, promptContains: Add a test}]
        checks: {commandContains: gh pr checks pull/1}
        tell: skipped
        remove: completed

  - name: tells the issue and keeps the worktree when the checks never pass
    args: {issue: 7}
    mocks:
      run:
        checks: {exitCode: 1, stderr: lint is red}
    assert:
      status: failed
      steps:
        tell: {commandContains: lint is red}
        remove: skipped

  - name: opens nothing if every attempt is rejected
    args: {issue: 7}
    gates: {approve: false}
    assert:
      status: failed
      steps:
        mend: {runs: 4}
        open: {runs: 0}
