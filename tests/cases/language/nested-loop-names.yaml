about: "Outer names stay readable, and $item is the innermost again after an inner loop."
files:
  main.yaml: |
    name: main
    steps:
      - id: rows
        loop:
          over: [a, b]
          as: row
          collect: table
          steps:
            - id: cells
              loop:
                over: 2
                steps:
                  - {id: cell, transform: "${state.row}${item}"}
            - {id: line, output: row-text, transform: "${item}:${cells.json}"}
      - {id: both, transform: "${table.json.0} ${line_1.json} ${row-text_0}"}
expect:
  status: "completed"
  output: "a:[\"a0\",\"a1\"] b:[\"b0\",\"b1\"] a:[\"a0\",\"a1\"]"
