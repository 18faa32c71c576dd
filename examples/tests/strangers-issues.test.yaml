pipeline: ../strangers-issues.yaml

tests:
  - name: answers a question, and changes nothing
    args: {number: 7}
    mocks:
      spawn:
        triage: {output: {kind: question, answer: Use --top.}}
    assert:
      status: completed
      steps:
        answer: completed
        fix: {runs: 0}

  - name: fixes a bug until the tests pass, and merges after a yes
    args: {number: 7}
    mocks:
      forge:
        issue: {output: {title: Words are counted by case, body: See the tests.}}
      spawn:
        triage: {output: {kind: bug, answer: ""}}
      run:
        test: [{exitCode: 1, stdout: FAILED test_case}, {exitCode: 0}]
    gates: {approve: true}
    assert:
      status: completed
      steps:
        fix:
          - {round: 1, promptContains: Words are counted by case}
          - {round: 2, promptContains: FAILED test_case}
        merge: completed

  - name: merges nothing that the reviewer refuses
    args: {number: 7}
    mocks:
      spawn:
        triage: {output: {kind: bug, answer: ""}}
    gates: {approve: false}
    assert:
      status: failed
      steps:
        merge: {runs: 0}
