"""How many attempts a `fan_out` makes, and who judges the work."""

from pathlib import Path

import pytest

from squadron_gen.analysis.requirements.machine import find_requirements
from squadron_gen.cli.requirements import check_names
from squadron_gen.common.errors import UserError
from squadron_gen.compiler.frontend.repetition import UNSCORED_TEMPLATES
from squadron_gen.lifecycle import templates
from squadron_gen.project.library import find_pipeline, pipelines
from squadron_gen.project.programs import Invalid, Program
from tests.support.repositories import USER, write

TRY = "inner: {dispatch: {prompt: Try}}"


def compiled(workspace, fan_out):
    write(workspace, "main.yaml", f"steps: [fan_out: {{{fan_out}}}]")
    return Program(workspace.folder / "main.yaml")


@pytest.mark.parametrize(
    ("models", "families"),
    [("[sonnet]", ["sonnet"] * 3), ("[opus, sonnet]", ["opus", "opus", "sonnet"])],
)
def test_n_attempts_go_round_a_list(play, team, models, families):
    team.edits = False
    run = play(f"- fan_out: {{models: {models}, n: 3, {TRY}}}")
    assert run.status == "completed", run.json
    assert sorted(seen.model.split("-")[1] for _, seen in team.seen) == families


def test_fewer_attempts_than_models_is_an_error(plain):
    with pytest.raises(Invalid, match='"n" is 1, but 2 models are listed'):
        compiled(plain, f"models: [opus, sonnet], n: 1, {TRY}")


@pytest.mark.parametrize("reducer", ["best_score", "median_score"])
def test_a_built_in_template_with_no_score_is_a_compile_error(plain, reducer):
    review = "inner: {review: {template: code}}"
    with pytest.raises(Invalid, match=f"{reducer} needs a score"):
        compiled(plain, f"models: [opus], fan_in: {reducer}, {review}")


def test_the_compiler_knows_which_of_them_give_none(plain):
    files = (Path(templates.__file__).parent / "review_templates").glob("*.yaml")
    found = (templates.review_template(plain.folder, file.stem) for file in files)
    assert {t.name for t in found if not t.thresholds} == set(UNSCORED_TEMPLATES)


def test_a_projects_template_with_no_score_is_refused_at_the_start(sample):
    template = "name: mine\nsystem_prompt: Look.\nprompt_template: Well?\n"
    write(sample, f"{USER}/templates/mine.yaml", template)
    review = "inner: {review: {template: mine}}"
    program = compiled(sample, f"models: [opus], fan_in: best_score, {review}")
    with pytest.raises(UserError, match='the template "mine" has no "judge"'):
        check_names(program.pipeline, {}, sample.folder, None)
    write(sample, f"{USER}/templates/mine.yaml", template + "judge: {}\n")
    check_names(program.pipeline, {}, sample.folder, None)


def test_no_built_in_has_a_model_judge_its_own_work(plain):
    judged = 0
    for name, found in pipelines(plain.folder).items():
        params = Program(found.path).pipeline.params
        defaults = {n: p.default for n, p in params.items() if n.endswith("model")}
        defaults.pop("summary-model", None)
        judges = {defaults.pop(n, None) for n in ("review-model", "judge-model")}
        assert judges.isdisjoint(defaults.values()), name
        judged += any(judges)
    assert judged == 19


def test_the_command_lines_model_still_ranks_first(sample, team):
    pipeline = Program(find_pipeline("implement", sample.folder)).pipeline

    def aliases(model):
        found = find_requirements(
            pipeline, {"slice": "101"}, sample.folder, model, documents=False
        )
        return [use.route.alias for use in found.uses]

    assert (aliases(None), aliases("haiku")) == (["sonnet", "opus"], ["haiku"] * 2)
