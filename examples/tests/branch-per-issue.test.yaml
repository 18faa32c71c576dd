pipeline: ../branch-per-issue.yaml

tests:
  - name: opens a pull request for the bug, and none for the question
    mocks:
      forge:
        open: {output: [7, 9]}
        issue_0: {output: {title: The total is wrong}}
        propose: {output: {url: pull/10}}
      spawn:
        triage: [{output: {kind: bug}}, {output: {kind: question}}]
    assert:
      steps:
        fix: {runs: 1, promptContains: The total is wrong}
      output:
        sorted:
          - {number: 7, kind: bug, pullRequest: pull/10}
          - {number: 9, kind: question}
        failed: []

  - name: goes on past a bug whose tests still fail after two attempts
    mocks:
      forge:
        open: {output: [7, 9]}
      spawn:
        triage: {output: {kind: bug}}
      run:
        test_0: {exitCode: 1, stdout: 1 failed}
    assert:
      steps:
        fix: [{runs: 3}, {round: 2, promptContains: 1 failed}]
        propose: {runs: 1}
        outputs: {outputPath: failed, equals: [7]}

  - name: stops if no issue has the label
    mocks:
      forge:
        open: {output: []}
    assert:
      output: {sorted: null, failed: null}
