# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: release-notes
description: Read commits with the project's own Python, have an agent sum them up, and save the notes

args:
  count: {default: 20, type: number, description: How many commits to cover.}

steps:
  - id: log
    python:
      call: examples.release_tools:read_log
      args: {count: $args.count}

  - id: summary
    spawn:
      agent: anthropic
      model: haiku
      permissions: none
      task: |
        Write release notes for these ${log.json.subjects | length} commits:
        ${log.json.subjects | join("\n")}

  - id: save
    python:
      call: examples.release_tools:save_notes
      args: {notes: $summary.stdout, authors: $log.json.authors}
