pipeline: pr-review.yaml

tests:
  - name: shows the reviewer the change, and posts once
    args: {number: 12}
    mocks:
      forge:
        pr: {output: {isPullRequest: true, base: main, commit: 4be1c07a}}
      run:
        change: {stdout: "+total = price"}
    assert:
      status: completed
      steps:
        change: {commandContains: 4be1c07a}
        review: {promptContains: +total = price}
        post: {runs: 1}

  - name: has nothing to say of an issue
    args: {number: 12}
    mocks:
      forge:
        pr: {output: {isPullRequest: false}}
    assert:
      steps:
        review: {runs: 0}
        post: {runs: 0}
