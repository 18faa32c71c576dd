pipeline: basic.yaml

tests:
  - name: publishes the version that was built
    args: {target: production}
    mocks:
      run:
        build: {output: {version: 2.1.0}}
    assert:
      status: completed
      steps:
        approve: {prompt: "Publish 2.1.0 to production?"}
        publish: {commandContains: 2.1.0 to production}

  - name: publishes nothing once rejected
    gates: {approve: false}
    assert:
      steps:
        publish: skipped

  # This executes every command that it reaches, so it rejects the gate.
  - name: the real build gives a version
    mode: integration
    gates: {approve: false}
    assert:
      steps:
        build: {outputPath: version, equals: 1.0.0}
        publish: skipped
