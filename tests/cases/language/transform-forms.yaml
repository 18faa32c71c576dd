about: "A map is a template, broken JSON stays text, and numbers print as in JavaScript."
files:
  main.yaml: |
    name: main
    steps:
      - id: n
        run: echo '[1e21, 0.0000001, 2.50, 1e20]'
      - {id: broken, transform: '{"a": ${n.json.2} + 1}'}
      - id: all
        transform: {list: $n.json.2, text: "${n.json} $$${n.json.length}", broken: $broken.json, price: $5}
expect:
  status: "completed"
  output: {"list": 2.5, "text": "[1e+21,1e-7,2.5,100000000000000000000] $4", "broken": "{\"a\": 2.5 + 1}", "price": "$5"}
