# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: revise
description: Revise a text until a person is happy with it

args:
  topic: {required: true, type: string, description: What to announce.}

steps:
  - id: draft
    spawn:
      agent: anthropic
      model: haiku
      permissions: none
      task: |
        Write a short announcement of ${args.topic}.
        Your last draft: ${draft.output | default("none yet")}
        What to change: ${happy.comment | default("nothing")}

  - id: happy
    gate: {prompt: "Happy with this? If not, say why.", preview: $draft.output}
    restart: {step: draft, when: "!$happy.approved", maxRestarts: 5, onExhaust: fail}

  - id: text
    transform: $draft.output
