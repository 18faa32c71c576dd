name: basic
description: Build, ask a person, then publish

args:
  target:
    description: Where to publish
    default: staging

steps:
  - id: build
    run: |
      echo '{"version": "1.0.0"}'

  - id: approve
    gate: Publish ${build.json.version} to ${args.target}?

  # A no skips every step after the gate.
  - id: publish
    run: echo "Published ${build.json.version} to ${args.target}"
