"""An argument that nothing declares or reads is an error."""

import pytest

from squadron_gen.cli.arguments import read_arguments
from squadron_gen.common.errors import UserError
from squadron_gen.project.programs import Program
from tests.support.project import write_files

DEPLOY = """
    name: main
    args: {dry_run: {default: false}}
    steps: [{id: deploy, when: "!$args.dry_run", run: echo deployed >> log}]
"""
USER = "project-documents/user"
TEMPLATE = """
    name: mine
    system_prompt: Review it.
    prompt_template: For {reader}.
    inputs: {optional: [{name: depth}]}
"""


def read(folder, text, params, files=None):
    write_files(folder, {"main.yaml": text, **(files or {})})
    pipeline = Program(folder / "main.yaml").pipeline
    return read_arguments(pipeline, None, params, cwd=folder)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["-p", "dryrun=true"], 'argument "dryrun"; did you mean "dry_run"?'),
        (["-p", "pretend=true"], 'argument "pretend"; choose from: dry_run'),
        (["--args-json", '{"dryRun": true}'], 'argument "dryRun"; did you mean'),
        (["staging"], 'nothing reads "staging"'),
        (["-p", "dry_run"], "write NAME=VALUE"),
    ],
)
def test_nothing_runs(project, given, message):
    project.write(DEPLOY)
    assert message in project.sq("run", "main.yaml", *given, code=1).stderr
    assert not project.lines()


def test_one_that_is_read_but_not_declared_passes(tmp_path):
    text = "name: main\nsteps: [{id: a, run: 'echo ${args.word}'}]"
    assert read(tmp_path, text, {"word": "hi"}) == {"word": "hi"}


def test_a_template_may_be_what_reads_it(tmp_path):
    text = "steps: [review: {template: mine}, summary: {template: brief}]"
    files = {
        f"{USER}/templates/mine.yaml": TEMPLATE,
        f"{USER}/compaction/brief.yaml": "instructions: In {language}.",
    }
    given = dict.fromkeys(["reader", "depth", "language", "diff"], "x")
    assert read(tmp_path, text, given, files) == given
    with pytest.raises(UserError, match='"raeder"; did you mean "reader"'):
        read(tmp_path, text, {"raeder": "x"})


def test_where_code_may_read_it_only_a_near_miss_is_refused(tmp_path):
    built = TEMPLATE.replace("prompt_template: For {reader}.", "prompt_builder: a:b")
    text = "params: {dry_run: 'no'}\nsteps: [review: {template: mine}]"
    files = {f"{USER}/templates/mine.yaml": built}
    assert read(tmp_path, text, {"tone": "x"}, files) == {"tone": "x"}
    with pytest.raises(UserError, match='did you mean "dry_run"'):
        read(tmp_path, text, {"dryrun": "x"})


def test_a_sub_pipeline_that_is_chosen_late_refuses_it_too(offline):
    call = "{file: '${args.child}.yaml', args: {dryrun: true}}"
    text = f"name: top\nargs: {{child: child}}\nsteps: [{{id: a, pipeline: {call}}}]"
    run = offline(text, files={"child.yaml": DEPLOY})
    assert 'no argument "dryrun"; did you mean "dry_run"?' in run.json["error"]
    assert not run.lines()
