name: agents
agent: anthropic
secrets: [TOKEN]
params: {topic: required}
steps:
  - id: audit
    spawn:
      task: Audit with ${env.TOKEN}
      agentId: auditor
      schema:
        type: object
        properties:
          risk: {type: integer}
          notes: {type: array, items: {properties: {text: {type: string}}}}
  - id: other
    when: $audit.json.rsik < 5 && $audit.json.notes.0.txt && $audit.notes.length
    spawn: {task: Go, agent: claude-cod, schema: {type: objet}}
  - {id: leak, transform: "${env.TOKEN}"}
  - dispatch:
      prompt: Write about {topci}, as {"a":1} and {{topic}}
