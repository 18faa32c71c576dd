# yaml-language-server: $schema=../schemas/pipeline.schema.json
#
# For replies that no assertion can judge. Where one can, `squadron test --live --against`
# also says whether a difference is more than chance: see label-issue.yaml.
name: compare-prompts
description: Have two prompts write a changelog line for each change, and a judge choose between them
agent: anthropic
permissions: none
budget: {usd: 1}

args:
  changes:
    description: The commit messages to try both prompts on.
    default:
      - "fix(parser): don't read past EOF in scan_string"
      - "Replace the hand-made retry loop with tenacity; 429s now back off"
      - "Drop py3.9"

steps:
  - id: trials
    loop:
      over: $args.changes
      as: change
      maxConcurrent: 4
      steps:
        - id: old
          spawn: {model: haiku, task: {file: prompts/changelog-old.md}}
        - id: new
          spawn: {model: haiku, task: {file: prompts/changelog-new.md}}

        # A judge tends to favour one position, so it sees each pair both ways round.
        - id: new-as-a
          input: {change: $change, A: $new.stdout, B: $old.stdout}
          spawn: &judge
            model: sonnet
            task: {file: prompts/changelog-judge.md}
            schema:
              type: object
              required: [winner]
              properties:
                winner: {enum: [A, B, tie]}
        - id: new-as-b
          input: {change: $change, A: $old.stdout, B: $new.stdout}
          spawn: *judge

        - id: trial
          transform:
            change: $change
            newAsA: $new-as-a.json.winner
            newAsB: $new-as-b.json.winner

  # A prompt wins a change only if it wins both ways round.
  - id: result
    transform:
      tried: ${trials.json | length}
      newWins: ${trials.json | where("newAsA", "A") | where("newAsB", "B") | map("change")}
      oldWins: ${trials.json | where("newAsA", "B") | where("newAsB", "A") | map("change")}
