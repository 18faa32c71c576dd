name: full
description: Check each package, draft release notes, and release once a person agrees
agent: claude-code
budget: {usd: 2}

args:
  version:
    description: The version to release
    type: string
    default: 1.0.0

steps:
  - id: packages
    run: echo '["api", "web"]'
    retry: {maxAttempts: 3, delayMs: 500}

  - id: prepare
    parallel:
      branches:
        checks:
          - id: check-all
            loop:
              over: $packages.json
              as: package
              steps:
                - id: check
                  run: echo "Checked ${package}"
                  check: true
        notes:
          - id: notes
            permissions: read-only
            spawn: Write release notes for ${args.version} from the latest commits.

  - id: approve
    gate:
      prompt: Release ${args.version}?
      preview: $notes.output
      input:
        - {name: channel, type: select, options: [beta, stable], default: beta}

  # This step reads the gate, so it runs after a no too.
  - id: outcome
    branch:
      conditions:
        - when: $approve.approved
          steps:
            - id: release
              run: echo "Released ${args.version} to ${approve.json.input.channel}"
      default:
        - id: held
          transform: ${args.version} was held back
