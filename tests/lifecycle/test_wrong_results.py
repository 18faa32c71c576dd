"""Where going on would give a wrong result, the run stops."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.common.settings import load_settings
from squadron_gen.lifecycle.documents.slices import dependencies_of, find_slice
from squadron_gen.lifecycle.reviews.reviewing import check_review
from squadron_gen.lifecycle.summaries import finish_summary
from squadron_gen.runtime.approvals.gate import Refused
from tests.support.repositories import DESIGN, append, git, prepare, write

PROPOSE = """
- {id: start, run: "git switch -c fix-${args.slice} && git commit --allow-empty -m Fix"}
- {id: approve, gate: Propose it?}
"""


def test_a_run_does_not_build_on_the_branch_of_one_that_waits(play, sample):
    first = play(PROPOSE, slice="1")
    error = play(PROPOSE, slice="2").json["error"]
    assert f"run {first.id} waits" in error and "git switch main" in error
    git(sample, "switch", "main")
    assert play(PROPOSE, slice="2").status == "halted"


def test_the_branch_of_a_run_that_never_switches_is_the_users_own(play, sample):
    git(sample, "switch", "--create", "feature")
    play("- {id: approve, gate: Go?}")
    assert play(PROPOSE, slice="2").status == "halted"


def test_a_reviewer_with_no_tools_is_not_asked_about_half_a_document(sample):
    append(sample, DESIGN, "More.\n" * 20_000)
    with pytest.raises(UserError, match="would judge what it has not seen"):
        prepare(sample, "slice", {"slice": "101"}, reads_files=False)
    prepared = prepare(sample, "slice", {"slice": "101"}, reads_files=True)
    assert "holds only" in prepared.blank.warnings[0]


def test_floors_need_a_template_that_scores(sample):
    with pytest.raises(UserError, match='"slice" gives no score'):
        check_review(sample, "slice", {"slice": "101"}, {"pass_floor": 90})


def test_a_summary_must_reach_the_file_that_its_step_names(plain):
    write(plain, "notes", "in the way")
    with pytest.raises(UserError, match="cannot write"):
        finish_summary(plain, "Brief", [{"file": "notes/brief.md"}], "main")


def test_a_dependency_may_be_a_slices_name(sample):
    write(sample, DESIGN, "---\ndependencies: [Stop Words]\n---\n")
    assert dependencies_of(sample, find_slice(sample, "101")) == [102]


def test_a_misspelt_setting_is_an_error(plain):
    write(plain, ".squadron.toml", "budgt.usd = 5\n")
    with pytest.raises(UserError, match='did you mean "budget.usd"'):
        load_settings(plain.folder)


def test_a_misspelt_field_does_not_approve_with_the_default(offline):
    gate = "{prompt: Go?, input: [{name: target, default: production}]}"
    run = offline(f"name: main\nsteps: [{{id: ok, gate: {gate}}}]")
    with pytest.raises(Refused, match='no field "traget"; did you mean "target"'):
        run.answer(values={"traget": "staging"})
    assert run.resume().prompts == ["Go?"]
