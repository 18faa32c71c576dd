"""A loop that ends on any condition, and a review with a prompt of its own."""

import pytest

LOOP = """
- loop:
    name: mend
    max: %d
    until: $test.status == "completed"
    %s
    steps:
      - {id: work, run: "echo x >> tries; wc -l < tries"}
      - {id: test, run: "test ${work.json} -ge 3"}
"""


@pytest.mark.parametrize(
    ("most", "more", "tries", "error"),
    [
        (5, "", 3, None),
        (2, "", 2, '`$test.status == "completed"` did not hold in 2 rounds.'),
        (2, "accept_if: $work.json >= 2", 2, None),
        (1, "accept_if: $work.json >= 2", 1, "did not hold in 1 round."),
    ],
)
def test_until_the_tests_pass(play, sample, most, more, tries, error):
    run = play(LOOP % (most, more)).resume() if not error else play(LOOP % (most, more))
    assert len((sample.folder / "tries").read_text().split()) == tries
    assert error in run.json["error"] if error else run.status == "completed"


@pytest.mark.parametrize(
    "step",
    [
        "review: {template: slice, prompt: 'Also check {slice} for jargon.'}",
        "design: {phase: 4, review: {template: slice, prompt: 'Also check {slice} for jargon.'}}",
    ],
)
def test_a_reviews_prompt_is_added_to_its_templates(play, team, step):
    assert play(f"- {step}").status == "completed"
    asked = [
        seen.text for seen in team.server.requests if "## This review" in seen.text
    ]
    assert asked and all("Also check 101 for jargon." in text for text in asked)
