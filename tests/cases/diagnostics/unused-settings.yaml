name: unused-settings
model: opus
shell: bash
steps:
  - id: plan
    shell: bash
    spawn: Plan the work.
