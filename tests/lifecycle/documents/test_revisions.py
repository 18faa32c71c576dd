"""What the built-in cycles leave in a project's documents."""

import pytest

from squadron_gen.lifecycle.documents import front_matter
from tests.support.repositories import DESIGN, read
from tests.support.team import CONCERNS, PASS, scored


def revision(workspace):
    return front_matter.revision(read(workspace, DESIGN))


@pytest.mark.parametrize(
    ("pipeline", "replies", "rounds"),
    [
        ("judge-cycle", [scored(40), scored(90)], 2),
        ("findings-addressed-cycle", [PASS], 1),
    ],
)
def test_a_cycle_stamps_the_design(play, sample, team, pipeline, replies, rounds):
    team.reviews.extend(replies)
    assert play(pipeline, slice="101").status == "completed"
    assert revision(sample) == rounds


def test_a_design_that_was_not_changed_is_not_stamped(play, sample, team):
    team.edits = False
    team.reviews.append(scored(90))
    before = read(sample, DESIGN)
    assert play("judge-cycle", slice="101").status == "completed"
    assert read(sample, DESIGN) == before


def test_a_dispatch_that_answers_a_review_stamps_once(play, sample, team):
    team.reviews.append(CONCERNS)
    play("""
        - review: {template: slice}
        - loop: {max: 1, steps: [{dispatch: {feedback: review}}]}
        - loop: {max: 1, steps: [{dispatch: {feedback: review, artifact: design}}]}
    """)
    assert revision(sample) == 2


def test_evidence_has_the_slices_index_when_the_first_review_failed(play, sample):
    run = play("""
        - loop:
            max: 1
            commit_each_iteration: true
            steps:
              - review: {name: fresh, template: slice, against: missing.md}
              - gate: {name: settled, policy: findings-addressed, review_from: fresh}
    """)
    assert run.statuses["fresh"] == "failed"
    evidence = run.outcome.steps["settled"].output["evidence"]
    assert "/101-gate." in evidence and sample.exists(evidence)
