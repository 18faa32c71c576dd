pipeline: ../migrate-files.yaml

tests:
  - name: shows the agent what failed, and goes on past a file that stays broken
    mocks:
      run:
        files: {stdout: "a.py\nb.py\n"}
        test_0: {exitCode: 1, stdout: 1 failed}
    assert:
      status: completed
      steps:
        rewrite: [{runs: 3}, {round: 2, promptContains: 1 failed}]

  - name: spends nothing on the rest once two files have failed
    args: {give-up-after: 2}
    mocks:
      run:
        files: {stdout: "a.py\nb.py\nc.py\nd.py\n"}
        test: {exitCode: 1}
    assert:
      status: failed
      steps:
        rewrite: {runs: 4}
