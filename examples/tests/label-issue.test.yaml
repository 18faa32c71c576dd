pipeline: ../label-issue.yaml

tests:
  - name: passes the issue on
    args: {issue: It crashes}
    mocks:
      spawn:
        sort: {output: {label: bug}}
    assert:
      output: {label: bug}
      steps:
        sort: {promptContains: It crashes}

  - name: labels
    cases: label-issue.jsonl
    live: true
    minPassRate: 0.8
