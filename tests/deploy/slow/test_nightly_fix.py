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
from tests.support.hosts import until
from tests.support.model_server import KEY, ModelServer, rewrite
from tests.support.project import write_files

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "nightly-fix.yaml"
FILES = {
    "sums.py": "def add(a, b):\n    return a - b\n",
    "test_sums.py": "from sums import add\n\ndef test_add():\n    assert add(2, 2) == 4\n",
}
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


def prepare(site, github, name, text):
    """Make the project, with this pipeline, in a clone of the forge's repository."""
    github.writer.clone(site.folder)
    ignored = "__pycache__\n.pytest_cache\n"
    files = {name: f"{text}\n{github.key}\n", ".gitignore": ignored, **FILES}
    write_files(site.folder, files)
    build_wheel(site.root / "source", site / "wheels")


def push(site, github, name):
    site.sq("compile", name)
    for command in ("add --all", "commit --message=Pipeline", "push"):
        github.writer.git(site.folder, *command.split())


def set_secrets(prefect, secrets):
    """Tests share the server, so an earlier one may have left its own."""
    for name, value in secrets.items():
        found = prefect.http.get(
            f"/block_types/slug/secret/block_documents/name/{name}"
        )
        if found.is_success:
            prefect.http.delete(f"/block_documents/{found.json()['id']}")
        prefect.block("secret", name, value=value)


def test_from_failing_tests_to_a_pull_request(site, prefect, bare, github):
    prepare(site, github, "nightly-fix.yaml", EXAMPLE.read_text())
    push(site, github, "nightly-fix.yaml")
    mend = rewrite("sums.py", "def add(a, b):\n    return b + a  # sum\n")
    with ModelServer(mend, "Mended.", json.dumps(REVIEW)) as model, Inbox() as slack:
        secrets = {
            "anthropic-key": KEY,
            "openai-key": "other",
            "github-token": github.bot.token,
        }
        set_secrets(prefect, secrets)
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
    assert "modified  sums.py  +1 -1" in description
    models = [seen.body["model"][:3] for seen in model.requests]
    assert models == ["cla", "cla", "gpt"]
    assert model.requests[-1].headers["authorization"] == "Bearer other"

    gate = schema["properties"]["gate"]["default"]
    assert prefect.send_form(run, decision="approve", gate=gate) == "ACCEPT"
    prefect.await_state(run, "Completed")
    (pull,) = github.pulls()
    assert "The sign was wrong." in pull["body"]
    assert github.git("diff", "--name-only", "main", "nightly-fix") == "sums.py"
    assert not github.git("for-each-ref", "refs/squadron")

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
    return python


def test_on_a_managed_pool_with_a_signed_approval(
    site, prefect, keys, tmp_path, github
):
    python = managed_image(tmp_path / "image")
    text = EXAMPLE.read_text()
    text = text.replace("name: nightly-fix\n", f"name: {site.name}\nsigners: signers\n")
    text = text.replace(
        "    gate:\n", "    gate:\n      requiredApprovers: [reviewer]\n"
    )
    # So that its journal has more than one page.
    many = "  - {id: many, loop: {over: 210, steps: [{id: one, wait: 0.01}]}}\n"
    prepare(site, github, "main.yaml", text.replace("\nsteps:\n", f"\nsteps:\n{many}"))
    shutil.copy(keys / "signers", site.folder)
    push(site, github, "main.yaml")
    keys_of_models = dict.fromkeys(["anthropic-key", "openai-key"], KEY)
    set_secrets(prefect, keys_of_models | {"github-token": github.bot.token})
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
