"""Runs that an installed earlier release left behind, finished by this code."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hosts import git

pytestmark = pytest.mark.slow

RELEASES = ["908f214", "d77d2f3"]
PIPELINE = """
steps:
  - {id: before, run: 'echo before >> "$STEPS"; echo kept > notes.txt'}
  - {id: approve, gate: Go?}
  - {id: flaky, run: 'test -e "$STEPS.mended"'}
  - {id: after, when: $approve.approved, run: 'echo after >> "$STEPS"; cat notes.txt'}
"""


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """The variables under which `squadron` is that release."""
    folder = tmp_path_factory.mktemp("release")
    git(folder, "clone", Path(__file__).parents[3], "source")
    git(folder / "source", "checkout", request.param)
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target=installed"]
    pip = [sys.executable, "-m", "pip", "install", *options, "./source"]
    subprocess.run(pip, cwd=folder, check=True)
    return {"PYTHONPATH": str(folder / "installed")}


@pytest.mark.parametrize("is_deployed", [False, True], ids=["local", "deployed"])
def test_waiting_and_failed_runs_finish(site, prefect, release, is_deployed):
    site.env["STEPS"] = str(site.log)
    site.pipeline(PIPELINE)
    site.sq("compile", "main.yaml", env=release)
    site.push()
    start = ["run", "main.yaml", *["--deployment"] * is_deployed]
    if is_deployed:
        old_worker = site.worker(env=release)
        site.deploy(env=release)
    waiting, failed = (site.sq(*start, env=release, code=2).json for _ in range(2))
    assert "problems" not in waiting, "this was not the release"
    site.sq("resume", failed["runId"], "--approve", "yes", env=release, code=1)

    Path(f"{site.log}.mended").touch()
    if is_deployed:
        old_worker.destroy()
        site.worker()
        site.sq("compile", "main.yaml")
        site.push()
        assert "1 run waits on older code" in site.deploy().stdout
    assert site.sq("resume", failed["runId"]).json["output"] == "kept"
    approved = site.sq("resume", waiting["runId"], "--approve", "yes")
    assert approved.json["output"] == "kept"
    assert site.steps() == ["before", "before", "after", "after"]


# Each step before the gate would fail, or not compile, under the present defaults.
PINNED = """
args: {child: late, word: hello}
steps:
  - {id: before, run: 'echo before >> "$STEPS"; false | cat; echo kept > notes.txt'}
  - {id: nested, input: $before.stdout, run: 'sh -c "echo ${args.word}" >> "$STEPS"'}
  - {id: approve, gate: Go?}
  - {id: after, run: 'cat notes.txt >> "$STEPS"'}
  - {id: more, pipeline: "${args.child}.yaml"}
"""
LATE = """
name: late
args: {word: late}
steps: [{id: a, run: 'sh -c "echo ${args.word}" >> "$STEPS"'}]
"""


@pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
def test_a_pinned_run_finishes_from_its_own_commit(site, prefect, release):
    site.write(f"name: {site.name}{PINNED}")
    site.sq("compile", "main.yaml", env=release)
    site.push({"late.yaml": LATE})
    old_worker = site.worker(env=release)
    site.deploy(env=release)
    approved, rejected = (prefect.start_run(site.name) for _ in range(2))
    for run in approved, rejected:
        prefect.form(run)
    old_worker.destroy()
    site.log.unlink()

    site.worker()
    refusal = prefect.await_state(prefect.start_run(site.name), "Failed")["message"]
    assert "run `squadron compile`" in refusal
    site.pipeline("steps: [{id: other, run: 'echo other >> \"$STEPS\"'}]")
    site.push()
    assert "2 runs wait on older code and will finish on it" in site.deploy().stdout

    site.resume(rejected, "--approve", "no", code=3)
    assert site.steps() == []
    site.resume(approved, "--approve", "yes")
    assert site.steps() == ["kept", "late"]


@pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
def test_a_key_is_not_sent_to_an_earlier_releases_deployment(site, release):
    site.env["STEPS"] = str(site.log)
    site.pipeline("""
args: {api_token: none}
steps: [{id: use, run: 'echo ${args.api_token} >> "$STEPS"'}]
""")
    site.sq("compile", "main.yaml", env=release)
    site.push()
    old_worker = site.worker(env=release)
    site.deploy(env=release)
    start, key = ("run", "main.yaml", "--deployment"), "zq81MadeUp7Xk2Lp9Vw4Rt6Yb"
    refused = site.sq(*start, "-p", f"api_token={key}", code=1)
    assert "an earlier release deployed" in refused.stderr
    site.sq(*start)

    old_worker.destroy()
    site.worker()
    site.sq("compile", "main.yaml")
    site.push()
    site.deploy()
    site.sq(*start, "-p", f"api_token={key}")
    assert site.steps() == ["none", key]
