name: review-loop
description: One agent works and another scores it, for up to three rounds
agent: claude-code
budget: {usd: 10}

args:
  goal:
    description: What to build
    default: Add a --version option, with a test

steps:
  - id: work
    spawn:
      task: |
        ${args.goal}

        What the last review asked for, if there was one: ${review.json.feedback}

  - id: review
    permissions: read-only
    spawn:
      task: |
        Review the uncommitted changes against this goal: ${args.goal}
        Score them from 0 to 100, and say what would raise the score.
      schema:
        type: object
        required: [score, feedback]
        properties:
          score: {type: number}
          feedback: {type: string}
    # If the last round still scores under 80, the gate below says so.
    restart: {step: work, when: $review.json.score < 80, maxRestarts: 2}

  - id: approve
    gate: The review gave ${review.json.score}. Commit the changes?

  - id: commit
    commit: ${args.goal}
