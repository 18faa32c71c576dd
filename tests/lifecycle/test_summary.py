"""What a person sees of a run that had several rounds."""

import re

from tests.support.team import FAIL
from tests.support.terminal import Terminal

ROUNDS = """
    name: rounds
    model: sonnet
    params: {slice: '101'}
    steps:
      - loop:
          name: mend
          max: 3
          until: review.pass
          on_exhaust: skip
          steps:
            - dispatch: {name: fix, prompt: Mend it}
            - review: {name: judge, template: slice, model: opus}
"""


def test_costs_are_summed_and_a_failing_review_has_no_tick(sq, project, team):
    team.reviews += [FAIL] * 3
    project.write(ROUNDS)
    with Terminal(project, "run", "main.yaml") as terminal:
        screen = re.sub(r"\x1b\[[0-9;]*m", "", terminal.finish(0))
    (run,) = set(re.findall(r"\(run (\S+)\)", screen))
    rows = sq("runs", "show", run, "--json").json["tree"]
    rounds = [row["usage"]["inputTokens"] for row in rows if row["id"] == "fix"]
    assert len(rounds) == 3 and f"mend/fix: {sum(rounds):,} tokens in" in screen
    assert "✗ mend/judge#3 FAIL" in screen and "✗ judge: FAIL" in screen
    assert "✓ mend/judge" not in screen
    assert "✗ judge#3  FAIL" in sq("runs", "show", run).stdout
    assert "has them as they were" in sq("runs", "fork", run, "--from", "fix").stderr
