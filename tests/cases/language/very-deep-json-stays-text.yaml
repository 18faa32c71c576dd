about: "Output nested past the limit is not parsed."
files:
  main.yaml: |
    name: main
    steps:
      - id: deep
        run: printf '%0600d' 0 | tr 0 '['; printf '%0600d' 0 | tr 0 ']'
      - id: size
        run: printf %s ${deep.json} | wc -c
expect:
  status: "completed"
  output: 1200
