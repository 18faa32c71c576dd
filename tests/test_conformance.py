"""Each file under cases/ is a pipeline beside its expected result."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.project import write_files

CASES = Path(__file__).parent / "cases"

# In these Prefect has a part: parameters, failed tasks, retries, threads and timeouts.
ON_PREFECT = {
    *CASES.glob("conformance/args-*.yaml"),
    *CASES.glob("conformance/failure-*.yaml"),
    *CASES.glob("conformance/loop-collects-*.yaml"),
    *CASES.glob("conformance/on-error-*.yaml"),
    *CASES.glob("conformance/parallel-*.yaml"),
    *CASES.glob("conformance/restart-repeats-*.yaml"),
    *CASES.glob("conformance/retry-*.yaml"),
    *CASES.glob("conformance/sub-pipeline-*.yaml"),
    *CASES.glob("conformance/templates-*.yaml"),
    *CASES.glob("conformance/timeout-*.yaml"),
}
EVERY = {*CASES.glob("conformance/*.yaml"), *CASES.glob("language/*.yaml")}


def cases(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: path.stem)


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


@cases(ON_PREFECT)
def test_on_prefect(path, project):
    case = yaml.safe_load(path.read_text())
    write_files(project.folder, case["files"])
    code = 0 if case["expect"]["status"] == "completed" else 1
    done = project.sq(
        "run", "main.yaml", "--args-json", json.dumps(case["args"]), code=code
    )
    check(case, done.json, project.folder)


@cases(EVERY - ON_PREFECT)
def test_without_a_server(path, offline, tmp_path):
    case = yaml.safe_load(path.read_text())
    run = offline(case["files"]["main.yaml"], case.get("args"), case["files"])
    check(case, run.json, tmp_path)
