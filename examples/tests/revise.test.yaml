pipeline: ../revise.yaml

tests:
  - name: ends with the draft that was approved
    args: {topic: version 2}
    mocks:
      spawn:
        draft: [{output: A long text}, {output: Short}]
    gates:
      happy: [{approved: false, comment: Make it shorter}, true]
    assert:
      output: Short
      steps:
        draft:
          - {round: 2, promptContains: A long text}
          - {round: 2, promptContains: Make it shorter}
