pipeline: agent.yaml

tests:
  - name: hands the approved plan on
    args: {goal: Add a licence}
    mocks:
      spawn:
        plan: {output: Write LICENSE}
    assert:
      status: completed
      steps:
        plan: {promptContains: Add a licence}
        change: {promptContains: Write LICENSE}

  - name: changes nothing once the plan is rejected
    gates: {approve: false}
    assert:
      steps:
        change: skipped
