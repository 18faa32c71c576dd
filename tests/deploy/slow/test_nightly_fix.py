"""The shipped example, on a worker that does not have squadron-gen."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import prefect as prefect_package
import pytest

from tests.support.doubles import CloudDoor, Inbox
from tests.support.hosts import git, until
from tests.support.model_server import KEY, ModelServer, rewrite

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
FILES = {
    "sums.py": "def add(a, b):\n    return a - b\n",
    "test_sums.py": "from sums import add\n\ndef test_add():\n    assert add(2, 2) == 4\n",
}
GH = '#!/bin/sh\n{ echo "$GH_TOKEN"; git branch --show-current; echo "$@"; cat; } > "$STEPS"\n'
REVIEW = {
    "verdict": "PASS",
    "summary": "The sign was wrong. ![x](/x.png) <b>Fine</b> now.",
    "findings": [],
}


@pytest.fixture
def bare(tmp_path):
    """A Python with our dependencies, and without us."""
    venv.create(folder := tmp_path / "bare", symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for each in Path(prefect_package.__file__).parents[1].iterdir():
        if "squadron" not in each.name and each.name != "__pycache__":
            (packages / each.name).symlink_to(each)
    (folder / "bin" / "gh").write_text(GH)
    (folder / "bin" / "gh").chmod(0o755)
    lookup = [folder / "bin" / "python", "-I", "-c", "import squadron_gen"]
    assert subprocess.run(lookup, capture_output=True, check=False).returncode == 1
    return folder / "bin"


def build_wheel(scratch, target):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for name in settings["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / name, scratch / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, scratch)
    options = ["--quiet", "--no-deps", f"--wheel-dir={target}", scratch]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options], check=True)


def test_from_failing_tests_to_a_pull_request(site, prefect, bare):
    shutil.copy(ROOT / "examples" / "nightly-fix.yaml", site.folder)
    build_wheel(site.root / "source", site / "wheels")
    site.sq("compile", "nightly-fix.yaml")
    site.push(FILES)
    mend = rewrite("sums.py", "def add(a, b):\n    return b + a  # sum\n")
    with ModelServer(mend, "Mended.", json.dumps(REVIEW)) as model, Inbox() as slack:
        secrets = {
            "anthropic-key": KEY,
            "openai-key": "other",
            "github-token": "hub-token",
        }
        for name, value in secrets.items():
            prefect.block("secret", name, value=value)
        # The block hands its URL to Apprise, which takes this scheme to mean plain JSON.
        prefect.block("slack-webhook", "team", url=f"json://{slack.address}")
        for _ in range(2):
            site.sq(
                "deploy", "nightly-fix.yaml", "--pool", site.name, "--notify", "team"
            )
        (schedule,) = prefect.deployment("nightly-fix")["schedules"]
        assert schedule["schedule"]["cron"] == "0 3 * * *"

        urls = {name: value for name, value in model.env().items() if "URL" in name}
        env = urls | {"PATH": f"{bare}{os.pathsep}{os.defpath}", "PIP_NO_INDEX": "1"}
        site.worker(env=env, python=bare / "python")
        run = prefect.start_run("nightly-fix")
        schema, description = prefect.form(run)
        (told,) = until(lambda: slack.bodies, "the message")

    message = json.loads(told)["message"]
    assert "the review says PASS" in message
    assert f"{prefect.url}/runs/flow-run/{run}" in message
    assert "+    return b + a" in description
    models = [seen.body["model"][:3] for seen in model.requests]
    assert models == ["cla", "cla", "gpt"]
    assert model.requests[-1].headers["authorization"] == "Bearer other"

    gate = schema["properties"]["gate"]["default"]
    assert prefect.send_form(run, decision="approve", gate=gate) == "ACCEPT"
    prefect.await_state(run, "Completed")
    token, branch, command, body = site.log.read_text().split("\n", 3)
    assert (token, body) == ("hub-token", REVIEW["summary"])
    assert command.startswith("pr create")
    assert git(site.remote, "diff", "--name-only", "main", branch) == "sums.py"
    assert site.saved_refs() == ""

    artifacts = prefect.artifacts(run)
    assert f"```\n{REVIEW['summary']}\n```" in artifacts["review-nightly-fix-review"]
    assert "| Total | completed | 300 | 60 |" in artifacts["summary-nightly-fix"]


def managed_image(folder):
    """As a managed pool's: prefect-client, git and a shell, and no OpenSSH."""
    venv.create(folder, symlinks=True, with_pip=True)
    python = folder / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", "prefect-client"], check=True)
    for program in Path("/usr/bin").iterdir():
        link = folder / "bin" / program.name
        if not (program.name.startswith(("ssh", "python")) or link.exists()):
            link.symlink_to(program)
    (folder / "bin" / "gh").write_text(GH)
    (folder / "bin" / "gh").chmod(0o755)
    return python


def test_on_a_managed_pool_with_a_signed_approval(site, prefect, keys, tmp_path):
    python = managed_image(tmp_path / "image")
    text = (ROOT / "examples" / "nightly-fix.yaml").read_text()
    text = text.replace("name: nightly-fix\n", f"name: {site.name}\nsigners: signers\n")
    text = text.replace(
        "    gate:\n", "    gate:\n      requiredApprovers: [reviewer]\n"
    )
    # So that its journal has more than one page.
    many = "  - {id: many, loop: {over: 210, steps: [{id: one, wait: 0.01}]}}\n"
    site.write(text.replace("\nsteps:\n", f"\nsteps:\n{many}"))
    shutil.copy(keys / "signers", site.folder)
    build_wheel(site.root / "source", site / "wheels")
    site.sq("compile", "main.yaml")
    site.push(FILES)
    for name in ("anthropic-key", "openai-key", "github-token"):
        if not prefect.http.get(
            f"/block_types/slug/secret/block_documents/name/{name}"
        ).is_success:
            prefect.block("secret", name, value=KEY)
    site.pool(pool := f"managed-{site.name}", "prefect:managed")
    job = {
        "command": f"{python} -m prefect.engine",
        "env": {"PATH": str(python.parent)},
    }
    mend = rewrite("sums.py", "def add(a, b):\n    return b + a\n")
    with (
        ModelServer(mend, "Mended.", json.dumps(REVIEW)) as model,
        CloudDoor(prefect.url, per_second=200) as door,
    ):
        site.go_through(door)
        site.sq("deploy", "main.yaml", "--pool", pool)
        urls = {name: value for name, value in model.env().items() if "URL" in name}
        pip = {n: v for n, v in os.environ.items() if n.startswith(("PIP_", "SSL_"))}
        site.worker("--type=process", env=urls | pip, pool=pool)
        path = f"/deployments/{prefect.deployment(site.name)['id']}/create_flow_run"
        run = prefect.post(path, job_variables=job)["id"]
        prefect.form(run)
        signed = "--as", "reviewer", "--key", keys / "reviewer"
        done = site.resume(run, "--approve", "yes", *signed).json

    assert done["steps"]["pull-request"]["status"] == "completed"
    assert len(model.requests) == 3 and len(prefect.inputs(run)) > 400
    installed = {
        p.name.split("-")[0] for p in tmp_path.glob("image/lib/*/*/*.dist-info")
    }
    assert {
        "prefect_client",
        "squadron_gen",
    } <= installed and "prefect" not in installed
