pipeline: full.yaml

tests:
  - name: checks every package, then releases to the chosen channel
    mocks:
      run:
        packages:
          - {status: failed, error: the registry is busy}
          - {output: [api, web, docs]}
    gates:
      approve: {approved: true, input: {channel: stable}}
    assert:
      status: completed
      steps:
        packages: {runs: 2}
        check: {runs: 3}
        check_2: {commandContains: docs}
        release: {commandContains: 1.0.0 to stable}

  - name: holds the release back once rejected
    mocks:
      run:
        packages: {output: [api]}
    gates: {approve: false}
    assert:
      output: 1.0.0 was held back
      steps:
        release: {runs: 0}
