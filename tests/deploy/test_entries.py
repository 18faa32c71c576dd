"""An entry of prefect.yaml, as a managed pool and a plain `prefect deploy` read it."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from prefect.utilities.importtools import import_object

from squadron_gen.common.errors import UserError
from squadron_gen.deploy import entries, stale_entries
from squadron_gen.deploy.project_file import updated
from squadron_gen.deploy.sources import GitSource
from squadron_gen.project.programs import Program

RUNTIME = "squadron-gen[dask] @ git+https://example.invalid/squadron-gen@0123abc"


def entry(here, pool=entries.MANAGED, files="", **deploy):
    here.write(json.dumps({"name": "main", "steps": [], "deploy": deploy}))
    source = GitSource("https://example.invalid/x.git", "0" * 40, "", files)
    program, module = Program(Path("main.yaml")), Path("generated/main.py")
    return entries.entry(program, module, source, entries.WorkPool("pool", pool))


def test_packages_outlast_being_split_at_spaces(here):
    packages = ["a >= 1, < 2", RUNTIME, "b ; python_version < '3.13'"]
    made = entry(
        here, packages=packages[1:], jobVariables={"pip_packages": packages[:1]}
    )
    listed = " ".join(made["work_pool"]["job_variables"]["pip_packages"])
    # As the image's entry point hands them to pip.
    words = subprocess.check_output(
        ["bash", "-c", "printf '%s\\n' $0", listed], text=True
    )
    assert list(map(Requirement, words.split("\n")[:-1])) == list(
        map(Requirement, packages)
    )


@pytest.mark.parametrize(
    "package",
    [
        "b @ https://example.invalid/b.zip ; os_name == 'posix'",
        "b @ https://${T}@example.invalid",
    ],
)
def test_a_package_that_cannot_be_one_word_is_installed_by_a_pull_step(here, package):
    made = entry(here, packages=[RUNTIME, package])
    assert "pip_packages" not in made["work_pool"]["job_variables"]
    assert [*made["pull"][2].values()] == [{"packages": [package], "extras": ["dask"]}]


def build(text):
    step, *_ = yaml.safe_load(text)["deployments"][0]["build"]
    ((function, inputs),) = step.items()
    return asyncio.run(import_object(function)(**inputs))


def test_plain_prefect_deploy_refuses_once_the_code_has_changed(here):
    here.write("one", "code.txt")
    here.commit()
    made = entry(here, "process", stale_entries.committed_files())
    here.write(text := updated("", [made]), "prefect.yaml")
    here.git("add", "prefect.yaml")
    here.git("commit", "-qm", "Deploy")
    assert build(text) == {}
    here.write("two", "code.txt")
    here.git("commit", "-qam", "Change")
    with pytest.raises(UserError, match="run `squadron deploy`"):
        build(text)


def test_the_users_build_steps_stay(here):
    made = entry(here, "process")
    plain = {key: value for key, value in made.items() if key != "build"}
    assert "build" not in updated(updated("", [made]), [plain])
    for own in ([], [{"mine.step": {"a": 1}}]):
        text = yaml.safe_dump({"deployments": [plain | {"build": own}]})
        text = updated(updated(text, [made]), [made])
        ours = {stale_entries.STEP: {"files": "", "shared_steps": False}}
        assert yaml.safe_load(text)["deployments"][0]["build"] == [ours, *own]
        assert yaml.safe_load(updated(text, [plain]))["deployments"][0]["build"] == own
