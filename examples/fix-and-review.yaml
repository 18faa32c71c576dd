name: fix-and-review
description: Fix until the tests and a review pass, then ask a person

args:
  task: { required: true, type: string, description: What to fix }
  command: { default: make test, type: string, description: Runs the tests }

model: sonnet

steps:
  - loop:
      name: mend
      max: 3
      until: review.pass
      steps:
        # From round 2 it also gets the judge's findings.
        - dispatch:
            name: fix
            prompt: |
              ${args.task}

              The last output of the tests, if they have run:
              ${test.stdout}
              ${test.stderr}
        - id: test
          run: ${args.command | raw}
          check: true
        - when: $test.status == "completed"
          review: { name: judge, template: code, model: opus }

  - id: approve
    gate:
      prompt: The tests and the review pass. Commit?
      preview: $judge.json.summary
      onReject: fail

  - id: commit
    commit: ${args.task}
