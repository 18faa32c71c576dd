name: default
description: Keeps decisions, the causes of errors, and paths.
instructions: |
  Keep the goal and any instructions from a person; each decision with its reason; each
  error with its cause and its fix, so that it is not made again; the files that were
  written or changed; review findings that are still open; and the next step.

  Drop tool output, the contents of files that can be read again, and attempts that
  taught nothing.
