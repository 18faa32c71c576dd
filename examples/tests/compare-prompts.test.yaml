pipeline: ../compare-prompts.yaml

tests:
  - name: a prompt wins only if it wins both ways round
    args: {changes: [clear win, clear loss, always the first, tie]}
    mocks:
      spawn:
        new-as-a: [output: {winner: A}, output: {winner: B}, output: {winner: A}, output: {winner: tie}]
        new-as-b: [output: {winner: B}, output: {winner: A}, output: {winner: A}, output: {winner: B}]
    assert:
      output: {tried: 4, newWins: [clear win], oldWins: [clear loss]}

  - name: the judge sees both orders, and not which prompt wrote what
    args: {changes: [Drop py3.9]}
    mocks:
      spawn:
        old: {output: Dropped it}
        new: {output: Python 3.10 is now needed}
    assert:
      steps:
        old: {promptContains: Drop py3.9}
        new: {promptContains: Drop py3.9}
        new-as-a: {promptContains: '"A":"Python 3.10 is now needed","B":"Dropped it"'}
        new-as-b: {promptContains: '"A":"Dropped it","B":"Python 3.10 is now needed"'}
