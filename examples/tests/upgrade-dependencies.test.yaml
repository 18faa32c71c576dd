pipeline: ../upgrade-dependencies.yaml

tests:
  - name: keeps the best of the attempts whose tests pass
    mocks:
      run:
        outdated: {output: [{name: rich, version: "13.0", latest_version: "14.0"}]}
        test_0: {exitCode: 1}
      spawn:
        judge_1: {output: {score: 60}}
        judge_2: {output: {score: 85}}
    assert:
      steps:
        test: {outputContains: --upgrade-package rich==14.0}
        judge: {runs: 2}
        attempts: {output: {score: 85}}
        propose: completed

  - name: leaves out a package that no attempt can upgrade, and asks before it proposes
    mocks:
      run:
        outdated:
          output:
            - {name: click, version: "7.0", latest_version: "8.0"}
            - {name: rich, version: "13.0", latest_version: "14.0"}
        test: [{exitCode: 1}, {exitCode: 1}, {exitCode: 1}, {exitCode: 1}, {exitCode: 1}, {exitCode: 1}, {}]
      forge:
        propose: {output: {url: pull/3}}
    assert:
      output: {upgraded: [rich], failed: [click], pullRequest: pull/3}
      steps:
        propose shipping: completed

  - name: stops if nothing is outdated
    mocks:
      run:
        outdated: {output: []}
    assert:
      output: {upgraded: null, failed: null, pullRequest: null}
