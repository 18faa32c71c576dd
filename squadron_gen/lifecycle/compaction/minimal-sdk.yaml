name: minimal-sdk
description: A short record that can start a new conversation by itself.
instructions: |
  Write at most 400 words, under these headings, leaving out any that would be empty:

  - Work: the project, the slice, and the phases that are finished.
  - Files: each document or source file that matters, by path, with its purpose.
  - Decisions: those that the files do not explain, and instructions from a person.
  - Open: unresolved findings, failing checks and assumptions.
  - Next: the step that comes next.

  Write it as a record of facts, not as orders to its reader.
