pipeline: parallel.yaml

tests:
  - name: reports on both checks
    mocks:
      run:
        lint: {output: {warnings: 2}}
        test: {output: {passed: 40}}
    assert:
      output: 40 tests passed, with 2 warnings

  - name: a failed check fails the run
    mocks:
      run:
        test: {status: failed, error: 3 tests failed}
    assert:
      status: failed
      errorContains: 3 tests failed
      steps:
        report: {runs: 0}
