pipeline: issue.yaml

tests:
  - name: tells the agent what CI and the reviewer said, and then merges
    args: {number: 12}
    mocks:
      forge:
        issue: {output: {title: The total is wrong}}
      run:
        ci: [{status: failed, stdout: test_total failed}, {}]
    gates:
      ok: [{approved: false, comment: Add a test}, true]
    assert:
      status: completed
      steps:
        fix:
          - {round: 1, promptContains: The total is wrong}
          - {round: 2, promptContains: test_total failed}
          - {round: 3, promptContains: Add a test}
        merge: completed

  - name: merges nothing that the reviewer refuses
    args: {number: 12}
    gates: {ok: false}
    assert:
      status: failed
      steps:
        merge: {runs: 0}
