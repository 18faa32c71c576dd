# A pipeline can read a file of any name, such as a prompt, so no hook filters by name.
- id: squadron-compile
  name: generated flows are up to date
  entry: squadron compile --check
  language: python
  always_run: true
  pass_filenames: false
- id: squadron-test
  name: pipeline tests pass
  entry: squadron test
  language: python
  always_run: true
  pass_filenames: false
- id: squadron-events
  name: commit actions pass
  entry: squadron events fire commit --
  language: python
  require_serial: true
