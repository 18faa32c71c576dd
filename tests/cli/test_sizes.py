"""Input that once took far more time or files than its size suggests."""

import subprocess

import pytest

from squadron_gen.runtime.values.gate import Field
from tests.support.project import SQUADRON


def test_aliases_of_a_long_text_are_refused(project):
    steps = "".join(f"  - {{id: s{n}, run: *text}}\n" for n in range(5000))
    project.write(f"name: a\ndescription: &text {'x' * 200_000}\nsteps:\n{steps}")
    assert "larger than 50 MiB" in project.sq("validate", "main.yaml", code=1).stderr


@pytest.mark.parametrize("validation", [r"^(\w+\s?)+$", r"^(\w|\w\w|\s)+$"])
def test_an_answer_that_an_expression_would_spin_on_is_refused(validation):
    field = Field("why", validation=validation)
    assert field.read("It is fine") == "It is fine"
    with pytest.raises(ValueError, match='"why" (must be|could not be checked)'):
        field.read("Notwithstanding everything this is absolutely wonderful " * 3 + "!")


@pytest.mark.parametrize(
    "branches, files", [(40, 200), pytest.param(300, 1024, marks=pytest.mark.slow)]
)
def test_more_branches_than_open_files_allow(project, api, branches, files):
    step = '{id: a, run: "sleep 0.5; echo ${item} >> log"}'
    loop = f"{{over: {branches}, maxConcurrent: {branches}, steps: [{step}]}}"
    project.write(f"name: wide\nsteps: [{{id: all, loop: {loop}}}]")
    command = ["sh", "-c", f'ulimit -n {files}; exec "$0" run main.yaml', SQUADRON]
    done = subprocess.run(
        command, cwd=project.folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert sorted(map(int, project.lines())) == [*range(branches)]
    assert done.stderr.count("raise it with `ulimit -n`") == 1
