name: agent
description: Have an agent plan a change, and make it once a person agrees
agent: claude-code
budget: {usd: 5}

args:
  goal:
    description: What to change
    default: Bring the README up to date with the code

steps:
  - id: plan
    permissions: read-only
    spawn:
      task: |
        Plan this change, and make none of it yet: ${args.goal}
        Name each file that you would touch, and say why.

  - id: approve
    gate:
      prompt: Carry out this plan?
      preview: $plan.output

  # A no skips every step after the gate.
  - id: change
    spawn:
      task: |
        Carry out this plan, and nothing beyond it:
        ${plan.output}
