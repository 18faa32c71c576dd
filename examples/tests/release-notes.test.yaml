pipeline: ../release-notes.yaml

tests:
  - name: gives the agent the subjects, and saves what it wrote
    mocks:
      python:
        log: {output: {subjects: [Add a, Fix b], authors: [lead]}}
      spawn:
        summary: {output: Two changes.}
    assert:
      status: completed
      steps:
        summary: {promptContains: "these 2 commits:\nAdd a\nFix b"}
        save: {commandContains: 'notes="Two changes.", authors=["lead"]'}
