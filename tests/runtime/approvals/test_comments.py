"""What a person says with a yes or a no."""

import pytest

PIPELINE = """
name: main
steps:
  - {id: draft, run: "echo ${ask.comment | default(first)} >> log"}
  - id: ask
    gate: Good?
    restart: {step: draft, when: "!$ask.approved"}
  - {id: other, transform: {comment: own}}
  - {id: both, transform: [$ask.comment, $other.comment]}
"""


@pytest.mark.parametrize(("last", "read"), [("fine", "fine"), (" ", None)])
def test_a_comment_reaches_the_next_round_and_no_later_one(offline, last, read):
    run = offline(PIPELINE).answer(False, comment="shorter; $(touch made)")
    assert run.json["rejected"][0]["comment"] == "shorter; $(touch made)"
    assert run.answer(comment=last).output == [read, "own"]
    assert run.lines() == ["first", "shorter; $(touch made)"]
