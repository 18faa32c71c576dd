- id: squadron-compile
  name: generated flows are up to date
  entry: squadron compile --check
  language: python
  files: (\.ya?ml|\.json|\.squadron\.toml|^generated/.*\.py)$
  pass_filenames: false
- id: squadron-test
  name: pipeline tests pass
  entry: squadron test
  language: python
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: squadron-events
  name: commit actions pass
  entry: squadron events fire commit --
  language: python
  require_serial: true
