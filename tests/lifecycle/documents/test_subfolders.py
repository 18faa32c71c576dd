"""Finding pipelines by name, and a project's documents from a folder inside it."""

import pytest

from squadron_gen.analysis.requirements.repository import working_folder
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.templates import compaction_template, review_template
from squadron_gen.project.library import find_pipeline, pipelines
from squadron_gen.project.programs import Program
from tests.support.repositories import PLAN, USER, git, subjects, write

OWN = f"{USER}/pipelines"


def pipeline(workspace, path, name):
    return write(workspace, path, f"name: {name}\nsteps: [{{id: a, run: pwd}}]")


def test_a_pipeline_is_found_by_its_name_where_no_file_has_it(sample):
    path = pipeline(sample, f"{OWN}/first.yaml", "Nightly")
    write(sample, f"{OWN}/broken.yaml", "name: [")
    assert find_pipeline("nightly", sample.folder) == path
    other = pipeline(sample, f"{OWN}/second.yaml", "nightly")
    with pytest.raises(UserError, match=f"several .* {path}, {other}"):
        find_pipeline("nightly", sample.folder)
    named = pipeline(sample, f"{OWN}/nightly.yaml", "other")
    assert find_pipeline("nightly", sample.folder) == named


def test_a_pipeline_is_looked_for_up_to_the_root_and_no_further(sample):
    inside = sample.folder / "tally"
    path = pipeline(sample, f"{OWN}/mine.yaml", "titled")
    pipeline(sample, f"{OWN}/review.yaml", "review")
    pipeline(sample, f"../{OWN}/outside.yaml", "outside")
    assert find_pipeline("mine", inside) == find_pipeline("titled", inside) == path
    assert pipelines(inside)["review"].source == "built-in"
    assert "outside" not in pipelines(inside)


def test_a_template_is_looked_for_above_only_if_it_is_missing(sample):
    inside = sample.folder / "tally"
    write(sample, f"{USER}/compaction/brief.yaml", "instructions: Be brief")
    write(sample, f"{USER}/templates/broken.yaml", "name: [")
    assert compaction_template(inside, "brief") == "Be brief"
    assert review_template(inside, "code").name == "code"


@pytest.mark.parametrize(
    ("step", "moves"),
    [
        ("design: {phase: 4, slice: '102'}", True),
        ("design: {phase: 3, slice: '100'}", True),
        ("review: {template: slice, slice: '101'}", True),
        ("branch: {op: enter, slice: '101'}", True),
        (
            "each: {source: cf.unfinished_slices(100), as: s, steps: [devlog: auto]}",
            True,
        ),
        ("design: {phase: 4, slice: '999'}", False),
        ("design: {phase: 2, slice: '200'}", False),
        ("review: {template: code}", False),
        ("review: {template: code, slice: '101', files: '*.py'}", False),
    ],
)
def test_a_run_moves_up_only_for_a_document_that_it_lacks(sample, step, moves):
    inside = sample.folder / "tally"
    model = Program(write(sample, "main.yaml", f"steps:\n- {step}")).pipeline
    assert working_folder(model, {}, inside) == (sample.folder if moves else inside)


def test_a_subfolder_with_the_slice_in_its_own_plan_is_kept(sample):
    write(sample, f"tally/{PLAN}", "1. [ ] **(101) Own**")
    inside = sample.folder / "tally"
    model = Program(find_pipeline("P4", inside)).pipeline
    assert working_folder(model, {"slice": "101"}, inside) == inside
    assert working_folder(model, {"slice": "102"}, inside) == sample.folder


def test_the_command_line_works_from_a_subfolder(sq, project, sample):
    write(
        sample,
        f"{OWN}/a.yaml",
        "name: draft\nmodel: sonnet\nsteps: [design: {phase: 4, slice: '102'}]",
    )
    project.folder = sample.folder / "tally"
    assert f"Working in {sample.folder}," in sq("run", "draft").stderr
    assert subjects(sample)[-1] == "chore: phase-4 slice 102"
    sq("review", "slice", "102", "--model", "sonnet")
    assert git(sample, "status", "--porcelain") == f"?? {OWN}/\n?? {USER}/reviews/"
