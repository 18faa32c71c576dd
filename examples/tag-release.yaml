# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: tag-release
description: Test the project, then tag it once a person agrees

args:
  version: {required: true, type: string, description: The tag to create.}

steps:
  - id: test
    run: make test
    check: true
    timeout: 1200
    retry: {maxAttempts: 2, backoff: fixed}

  - id: approve
    gate: Tag ${args.version}?

  - id: tag
    when: $approve.approved
    run: git tag -- ${args.version}
