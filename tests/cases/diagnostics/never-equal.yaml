name: never-equal
params: {merge: "true"}
steps:
  - id: sort
    spawn:
      task: How large is this change?
      schema:
        properties:
          size: {enum: [major, minor]}
          urgent: {type: boolean}
  - id: ask
    gate:
      prompt: Where to?
      onReject: fail
      input: [{name: to, type: select, options: [beta, stable]}]
  - review: {name: check, template: code}
  - {id: a, run: ls, when: $env.DEPLOY == true}
  - {id: b, run: ls, when: $args.merge != false || true == $a.stdout}
  - {id: c, run: ls, when: $sort.size == "Major"}
  - {id: d, run: ls, when: $sort.urgent == "true" && $ask.approved == yes}
  - {id: e, run: ls, when: $ask.input.to == live}
  - {id: f, run: ls, when: $check.verdict != pass}
  - id: fine
    run: ls
    when: >-
      $env.DEPLOY == "true" && ${env.DEPLOY} == true && $a == true && $sort.size == major
      && $sort.size != null && $sort.urgent == true && $check.verdict == PASS
