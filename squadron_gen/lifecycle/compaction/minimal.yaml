name: minimal
description: Keeps only the current slice's design and tasks.
instructions: |
  Keep only what concerns the current slice: its index and name, the paths of its design
  and task files, the decisions of the design that bind the implementation, and which
  tasks are done and which are open. Drop everything else.
