pipeline: review-loop.yaml

tests:
  - name: passes feedback on until the score is high enough
    mocks:
      spawn:
        review:
          - {output: {score: 55, feedback: Cover the short option too}}
          - {output: {score: 90, feedback: Nothing}}
    assert:
      status: completed
      steps:
        work:
          - {runs: 2}
          - {round: 2, promptContains: Cover the short option too}
        commit: completed

  - name: leaves the decision to a person after three rounds
    mocks:
      spawn:
        review: {output: {score: 40, feedback: Start again}}
    gates: {approve: false}
    assert:
      steps:
        work: {runs: 3}
        approve: {promptContains: gave 40}
        commit: skipped
