# yaml-language-server: $schema=../schemas/pipeline.schema.json
#
# To learn whether a new prompt is better, edit prompts/label-issue.md, and run:
#
#   squadron test examples/tests/label-issue.test.yaml --live --against HEAD
name: label-issue
description: Choose a label for an issue, with cases on which to compare two prompts

args:
  issue: {type: string, required: true, description: The text of the issue.}

steps:
  - id: sort
    spawn:
      agent: anthropic
      model: haiku
      permissions: none
      task: {file: prompts/label-issue.md}
      schema:
        type: object
        required: [label]
        additionalProperties: false
        properties:
          label: {enum: [bug, feature, question]}
