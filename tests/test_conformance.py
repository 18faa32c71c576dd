"""Each file under cases/ is a pipeline beside its expected result."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.project import write_files

CASES = Path(__file__).parent / "cases"


def cases(folder):
    return pytest.mark.parametrize(
        "path", sorted((CASES / folder).glob("*.yaml")), ids=lambda path: path.stem
    )


def check(case, envelope, folder):
    expect = case["expect"]
    assert envelope["status"] == expect["status"], envelope.get("error")
    if "output" in expect:
        # As JSON, so that 1, 1.0 and true differ.
        assert json.dumps(envelope.get("output"), sort_keys=True) == json.dumps(
            expect["output"], sort_keys=True
        )
    assert expect.get("error", "") in envelope.get("error", "")
    for step, status in expect.get("steps", {}).items():
        assert envelope["steps"].get(step, {}).get("status") == status, step
    assert [
        name for name in expect.get("absent_files", []) if (folder / name).exists()
    ] == []


@cases("conformance")
def test_on_prefect(path, project):
    case = yaml.safe_load(path.read_text())
    write_files(project.folder, case["files"])
    code = 0 if case["expect"]["status"] == "completed" else 1
    done = project.sq(
        "run", "main.yaml", "--args-json", json.dumps(case["args"]), code=code
    )
    check(case, done.json, project.folder)


@cases("language")
def test_without_a_server(path, offline, tmp_path):
    case = yaml.safe_load(path.read_text())
    run = offline(case["files"]["main.yaml"], case.get("args"), case["files"])
    check(case, run.json, tmp_path)
