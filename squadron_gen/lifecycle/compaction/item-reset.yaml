name: item-reset
description: Nothing, so that the next piece of work starts afresh.
instructions: |
  The work that follows is separate, and must not be steered by this. Carry nothing over:
  reply only with the words "A new piece of work begins."
