name: in-and-matches
secrets: [TOKEN]
steps:
  - id: a
    spawn:
      task: Sort it.
      schema:
        properties:
          kind: {type: string, enum: [bug, idea]}
          tags: {type: array, items: {enum: [ui, api]}}
          found: {type: array, items: {properties: {level: {enum: [low, high]}}}}
  - {id: b, run: echo, when: '$a.json.kind in [bug, ideas]'}
  - {id: c, run: echo, when: '"UI" in $a.json.tags'}
  - {id: d, run: echo, when: '$a.status in [completed, done]'}
  - {id: e, run: echo, when: '$a.json.kind not in [bug]'}
  - {id: f, run: echo, when: '$a.json.kind in [bug, $b.json]'}
  - {id: g, run: echo, when: '$a.json.kind in [bug, "${b.json}"]'}
  - {id: h, run: echo, when: '$a.json.kind in [bug idea]'}
  - {id: i, run: echo, when: '$a.json.kind in [bug'}
  - {id: j, run: echo, when: '"x" in tags'}
  - {id: k, run: echo, when: 'contains($a.json.tags, "ui")'}
  - {id: l, run: echo, when: '$a.stdout matches $b.stdout'}
  - {id: m, run: echo, when: '$a.stdout matches "^${b.stdout}"'}
  - {id: n, run: echo, when: '$a.stdout matches "fix("'}
  - {id: o, run: echo, when: '$a.stdout matches "a(?!b)"'}
  - {id: p, run: echo, when: '$env.TOKEN matches "^gh"'}
  - {id: q, transform: '${a.json.found | map("levl")}'}
  - {id: r, transform: '${a.json.found | where("level", "hgih")}'}
  - {id: s, transform: '${a.json.kind | map("x")}'}
  - {id: t, transform: '${a.json.found | where("level")}'}
  - {id: u, transform: '${a.json.found | where("level", b.json)}'}
  - {id: v, transform: '${a.json.found | where("level", $b.json)}'}
  - {id: sound, run: echo, when: '${a.json.tags | length} in [1, 2]'}
