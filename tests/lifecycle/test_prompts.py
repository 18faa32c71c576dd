import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import summaries
from squadron_gen.lifecycle.dispatches import finish_dispatch, prepare_dispatch
from squadron_gen.lifecycle.records import Finding, History, HistoryEntry, Review
from squadron_gen.lifecycle.reviews.checkpoints import (
    accepted_findings,
    checkpoint_prompt,
)
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.workspace import Workspace
from tests.support.repositories import (
    ARCH,
    DESIGN,
    USER,
    as_windows_saves,
    journaled,
    program,
    read,
    write,
)

REVIEW = Review(
    template="slice",
    verdict=Verdict.FAIL,
    documents=(DESIGN,),
    findings=(
        Finding("F001", "pass", "Tidy"),
        Finding(
            "F002", "fail", "Zero {x}", location="a.md#b", description="Refuse it."
        ),
    ),
)
FRAGMENT = (
    "---\naudit_prompt_hash: abc\nmeasured_at: 2026-08-01T10:00:00Z\n---\nBEWARE\n"
)


@pytest.mark.parametrize("task", [{}, {"prompt": "TASK"}, {"context": "TASK"}])
def test_findings_reach_a_dispatch_with_or_without_a_prompt(plain, task):
    text = prepare_dispatch(plain, feedback=REVIEW, **task).prompt
    assert all(part in text for part in ("Zero {x}", "a.md#b", "Refuse it.", DESIGN))
    assert "Tidy" not in text and text.startswith("TASK") == bool(task)


def test_the_order_of_a_dispatchs_parts(plain):
    write(plain, "f.md", as_windows_saves(FRAGMENT))
    parts = {"prompt": "TASK", "context": "OLD", "instructions": "STEER {x}"}
    text = prepare_dispatch(plain, feedback=REVIEW, fragment="f.md", **parts).prompt
    places = [text.index(word) for word in ("BEWARE", "STEER {x}", "TASK", "Zero")]
    assert places == sorted(places) and "OLD" not in text


@pytest.mark.parametrize("text", [None, "BEWARE", FRAGMENT.replace("2026", "soon")])
def test_a_bad_fragment_only_warns(plain, text):
    if text:
        write(plain, "f.md", text)
    prepared = prepare_dispatch(plain, prompt="TASK", fragment="f.md")
    assert prepared.prompt == "TASK" and "f.md was left out" in prepared.warnings[0]


def test_the_first_round(sample):
    def sent(index, **options):
        inputs = {"slice": index}
        return prepare_dispatch(
            sample, next_review="judge.slice-vs-arch", review_inputs=inputs, **options
        ).prompt

    assert all(part in sent("101") for part in ("improvement pass", DESIGN, ARCH))
    prompted = sent("101", prompt="TASK")
    assert prompted.startswith("TASK") and DESIGN in prompted
    assert sent("101", context="PHASE") == "PHASE"
    assert f"{USER}/slices/102-slice.stop-words.md" in sent("102")


def test_dispatch_failures(plain):
    with pytest.raises(UserError, match="nothing to send"):
        prepare_dispatch(plain)
    with pytest.raises(UserError, match="overloaded"):
        finish_dispatch("API Error: overloaded")
    assert finish_dispatch("Fixed the API Error: 500") == "Fixed the API Error: 500"


def test_checkpoint_texts():
    shown = checkpoint_prompt("design-0", REVIEW.verdict, REVIEW).splitlines()
    assert shown[:2] == ['"design-0" ended with FAIL.', "[FAIL] Zero {x} (a.md#b)"]
    assert "Refuse it." in accepted_findings(REVIEW)
    assert accepted_findings(Review(template="t", verdict=Verdict.PASS)) is None


def test_summary_prompts(plain, home):
    text = (
        "name: m\ndescription: d\ninstructions: Keep {slice} {other}.{keep_section}\n"
    )
    write(
        plain, home / ".config/squadron/compaction/minimal.yaml", as_windows_saves(text)
    )
    work = HistoryEntry("design-0", "dispatch", text="WROTE IT")
    review = HistoryEntry("design-0", "review", True, Verdict.FAIL, "", REVIEW)
    history = History((work, review))
    asked = summaries.prepare_summary(
        plain, "minimal", {"slice": 7}, journaled(history)
    )
    assert all(part in asked for part in ("Keep 7 {other}.\n", "WROTE IT", "Zero {x}"))
    assert "this conversation" in summaries.prepare_summary(plain, "minimal-sdk", {})
    assert "KEEP THIS" in summaries.prepare_compact(plain, "KEEP THIS", {})
    write(plain, ".squadron.toml", '"compact.instructions" = "CONFIGURED"')
    assert "CONFIGURED" in summaries.prepare_compact(plain, None, {})
    assert summaries.compact_command("Keep it") == "/compact Keep it"
    with pytest.raises(UserError, match="choose from: default, item-reset, minimal, "):
        summaries.prepare_summary(plain, "tiny", {})


def test_every_emit(plain, home):
    program(plain, "bin/pbcopy", f"/bin/cat > '{plain.folder}/copied'")
    here = Workspace(plain.folder, {**plain.env, "PATH": str(plain.folder / "bin")})
    emit = ["clipboard", "rotate", "file", {"file": "out/a.md"}]
    done = journaled(summaries.finish_summary(here, "Done é\n", emit, "P4"))
    assert (done.show, done.rotate, done.warnings) == (False, True, ())
    assert read(plain, "copied") == "Done é"
    kept = home / ".config/squadron/runs/summaries/project-P4.md"
    assert read(plain, "out/a.md") == read(plain, kept) == "Done é\n"
    assert summaries.finish_summary(here, "Done", None, "P4").show
    program(plain, "bin/pbcopy", "exit 1")
    failed = summaries.finish_summary(here, "Done", ["clipboard"], "P4")
    assert "not copied" in failed.warnings[0]
    with pytest.raises(UserError, match="empty summary"):
        summaries.finish_summary(here, " ", emit, "P4")


def test_restore_takes_the_latest_summary():
    history = History(
        tuple(HistoryEntry("s", "summary", text=t) for t in ("OLD", "NEW {x}"))
    )
    assert "NEW {x}" in summaries.restore_text(summaries.last_summary(history))
    with pytest.raises(UserError, match="no summary to restore"):
        summaries.last_summary(History((HistoryEntry("d", "dispatch", text="reply"),)))
