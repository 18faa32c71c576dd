import json
from dataclasses import replace

import jsonschema
import pytest

from squadron_gen.lifecycle.git.commits import commit_round
from squadron_gen.lifecycle.phases import finish_phase, prepare_phase
from squadron_gen.lifecycle.records import Finding, HistoryEntry, Review
from squadron_gen.lifecycle.reviews.addressed import finish_addressed, prepare_addressed
from squadron_gen.lifecycle.reviews.reducers import (
    BranchResult,
    most_severe_gate,
    reduce_branches,
)
from squadron_gen.lifecycle.reviews.verdicts import Thresholds, Verdict
from tests.support.repositories import (
    DESIGN,
    USER,
    append,
    commit,
    commit_phase,
    git,
    header,
    journaled,
    reply,
    review,
    write,
)

LIMIT = ("CONCERN", "Zero is not handled", "failure-modes", f"{DESIGN}#design")
TESTS = ("FAIL", "No tests are named", "verification", f"{DESIGN}#scope")


def play(workspace, iteration, answer, before=None, judge=None):
    """A round's review and gate. Returns the gate and what the judge was asked."""
    fresh = review(workspace, answer, iteration=iteration)
    prepared = prepare_addressed(
        workspace,
        step="settled",
        fresh=fresh,
        prior=before and before.review,
        iteration=iteration,
    )
    gate = finish_addressed(workspace, journaled(prepared), judge, "judge-1")
    return journaled(gate), prepared


@pytest.fixture
def first(sample):
    gate, _ = play(sample, 1, reply("CONCERNS", LIMIT))
    commit_round(sample, "cycle", 1)
    return gate


def test_the_first_round_needs_no_judge(sample):
    gate, asked = play(sample, 1, reply("PASS"))
    assert (gate.verdict, asked.prompt) == ("PASS", None)
    assert (
        gate.evidence_file
        == f"{USER}/reviews/101-gate.findings-addressed.settled-r1.md"
    )
    fields = header(sample, gate.evidence_file)
    assert fields == {"docType": "gate-evidence", "layer": "project", **gate.metadata}
    assert fields["noPriorRound"] is True and fields["judgeModel"] is None


def test_a_forgotten_finding_stays_open_until_it_is_fixed(sample, first):
    gate = first
    for iteration in (2, 3):
        gate, asked = play(sample, iteration, reply("PASS"), gate)
        assert (gate.verdict, asked.prompt) == ("FAIL", None)
        assert gate.metadata["decidingScreen"] == "byte_identical"
        assert gate.metadata["priorRoundSha"] == git(sample, "rev-parse", "HEAD")
        assert [f.summary for f in gate.review.findings] == [LIMIT[1]]
        assert commit_round(sample, "cycle", iteration).warnings
    append(sample, DESIGN, "Zero is refused.\n")
    gate, asked = play(sample, 4, reply("PASS"), gate, "F001: addressed")
    assert (gate.verdict, gate.review.findings) == ("PASS", ())
    assert "+Zero is refused." in asked.prompt and "-review." not in asked.prompt
    assert gate.metadata["judgeModel"] == "judge-1"


def test_only_what_the_screens_leave_goes_to_the_judge(sample):
    before, _ = play(sample, 1, reply("FAIL", LIMIT, TESTS))
    append(sample, DESIGN, "More.\n")
    gate, asked = play(sample, 2, reply("FAIL", TESTS, LIMIT), before)
    assert (asked.prompt, gate.metadata["addressedVerdict"]) == (None, "FAIL")
    assert len(gate.review.findings) == 2
    row = {
        "id": "F002",
        "note": "It names them",
        "status": "addressed",
        "successor": "",
    }
    answer = {"statuses": [row]}
    gate, asked = play(sample, 2, reply("CONCERNS", LIMIT), before, json.dumps(answer))
    jsonschema.validate(answer, asked.schema)
    assert LIMIT[1] not in asked.prompt.partition("## Fresh findings")[0]
    assert [(s["status"], s["screen"]) for s in gate.metadata["findingStatuses"]] == [
        ("unaddressed", "exact_match"),
        ("addressed", "judge"),
    ]


def test_the_judges_answers(sample, first):
    append(sample, DESIGN, "More.\n")
    _, asked = play(sample, 2, reply("PASS", ("NOTE", "Zero", "x", "a.md")), first)
    for answer, verdict in {
        "- **F001**: addressed - see line 3": "PASS",
        "F001: moved successor=F001": "PASS",
        "F001: unaddressed\nOverall: PASS": "FAIL",
        "F001: unaddressed\n\n```\nF001: addressed\n```": "FAIL",
        "F001: moved successor=F009": "UNKNOWN",
        "F001: moved": "UNKNOWN",
        "F001: addressed\nF001: unaddressed": "UNKNOWN",
        "F001: fixed": "UNKNOWN",
        "F001: disputed": "UNKNOWN",
        "F002: addressed": "UNKNOWN",
        "All good": "UNKNOWN",
        None: "UNKNOWN",
    }.items():
        assert finish_addressed(sample, asked, answer, "m").verdict == verdict, answer


def test_addressed_in_an_untouched_file_is_disputed(sample, first):
    write(sample, "other.md", "Unrelated")
    gate, _ = play(sample, 2, reply("PASS"), first, "F001: addressed")
    assert gate.verdict == "UNKNOWN" and "did not touch" in gate.warnings[0]


def test_a_phase_body_commits_first_and_its_stamp_is_no_change(sample, first):
    for added, screen in (("", "byte_identical"), ("Fixed.\n", "judge")):
        prepared = prepare_phase(sample, 4, "101")
        append(sample, DESIGN, added)
        finish_phase(sample, prepared, 0, iteration=2)
        fresh = review(sample, reply("PASS"), iteration=2)
        assert commit_phase(sample, 4, "101", 2).committed
        asked = prepare_addressed(
            sample, step="g", fresh=fresh, prior=first.review, iteration=2
        )
        assert asked.screen == screen


def test_documents_that_git_ignores_still_count_as_changed(sample):
    git(sample, "rm", "-r", "--cached", "project-documents")
    write(sample, ".gitignore", "project-documents/\n")
    commit(sample, "Keep the documents private")
    before, _ = play(sample, 1, reply("CONCERNS", LIMIT))
    append(sample, DESIGN, "Fixed.\n")
    assert (
        play(sample, 2, reply("PASS"), before, "F001: addressed")[0].verdict == "PASS"
    )


def test_without_evidence_the_gate_is_unknown(sample, first):
    fresh = review(sample, reply("PASS"), iteration=2)
    unread = replace(first.review, verdict=Verdict.UNKNOWN, findings=())
    for now, prior, cause in (
        (fresh, None, "gave no verdict"),
        (fresh, unread, "gave no verdict"),
        (fresh, replace(first.review, tree="0" * 40), "git diff failed"),
        (None, first.review, "no review"),
    ):
        asked = prepare_addressed(sample, step="g", fresh=now, prior=prior, iteration=2)
        gate = finish_addressed(sample, asked)
        assert (gate.verdict, asked.prompt) == ("UNKNOWN", None)
        assert cause in gate.warnings[0]


def scored(score):
    floors = Thresholds(80, 50)
    return Review(
        template="t",
        verdict=floors.verdict(score),
        score=score,
        thresholds=floors,
        findings=(Finding("F001", "note", f"About {score}"),),
    )


def test_most_severe():
    gate = journaled(most_severe_gate(scored(90), scored(60)))
    assert gate.verdict == "CONCERNS"
    assert (gate.metadata["judge_verdict"], gate.metadata["review_score"]) == (
        "PASS",
        60,
    )
    assert [finding.id for finding in gate.review.findings] == ["F001", "F002"]
    assert most_severe_gate(Verdict.PASS, scored(90)).verdict == "PASS"
    missing = most_severe_gate(None, scored(0))
    assert missing.verdict == "UNKNOWN" and "judge leg" in missing.warnings[0]


@pytest.mark.parametrize(
    "reducer, scores, verdict, score",
    [
        ("collect", [90, 10], None, None),
        ("first_pass", [10, 85, 95], "PASS", 85),
        ("first_pass", [10, 60], "CONCERNS", 60),
        ("majority", [10, 90, 85], "PASS", 85),
        ("majority", [90, 10], "FAIL", 10),
        ("majority", [90, 60, 10], "CONCERNS", 10),
        ("majority", [90, None, None], "UNKNOWN", None),
        ("median_score", [100, 10, 81], "PASS", 81),
        ("median_score", [100, 58], "CONCERNS", 79),
        ("median_score", [90, 90, None], "UNKNOWN", None),
    ],
)
def test_reducers(reducer, scores, verdict, score):
    reviews = [scored(each) for each in scores]
    actions = [
        HistoryEntry("s", "review", verdict=r.verdict, review=r) for r in reviews
    ]
    reduced = journaled(
        reduce_branches(reducer, [BranchResult("b", (a,)) for a in actions])
    )
    assert (reduced.verdict, reduced.review and reduced.review.score) == (
        verdict,
        score,
    )
    listed = [b["action_results"][0]["verdict"] for b in reduced.output["branches"]]
    assert listed == [each.verdict for each in reviews]
