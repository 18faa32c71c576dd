name: writes
writes: ["!docs/**"]
args: {folder: src}
steps:
  - id: patterns
    spawn:
      task: Go
      writes:
        - "*.{ts,tsx}"
        - "${args.folder}/**"
        - ../other/**
        - .
        - src/**, tests/**
        - src\app.py
        - "# sources"
  - id: command
    run: make
    writes: [build/]
  - id: twice
    spawn: {task: Go, writes: src/}
    writes: [docs/]
  - id: number
    spawn: {task: Go, writes: 3}
  - review: {template: code}
    writes: []
