"""Keep a deployed run on the commit that asked its gate, whatever is deployed later."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.responses import DeploymentResponse

from squadron_gen.common.editions import EDITION, edition_of
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git import git, head, query
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals.versions import Version, module_text, stored_version
from squadron_gen.runtime.hosting.flow_runs import CurrentFlow
from squadron_gen.runtime.hosting.worker import wakeups
from squadron_gen.runtime.hosting.worker.consent import consent_for_next_pass
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import CommitRecord, Records

# Names the pipeline's file, for sub-pipelines that are compiled at run time.
SOURCE = "SQUADRON_SOURCE"
# Lists, for a deployment with no commits, the files that its runs read.
FILES = "SQUADRON_FILES"
# Names the deployment's environment.
ENVIRONMENT = "SQUADRON_ENVIRONMENT"
HEARTBEAT = "PREFECT_FLOWS_HEARTBEAT_FREQUENCY"
# Why the pull step could not check out the pinned commit.
_FAILURE = "SQUADRON_PIN_FAILURE"


def clone_step(deployment: DeploymentResponse) -> Mapping[str, str] | None:
    """The inputs of the pull step that clones the deployment's code, if it has one."""
    found = [
        inputs
        for step in deployment.pull_steps or ()
        for function, inputs in step.items()
        if function.endswith("git_clone")
    ]
    return found[-1] if found else None


def job_env(deployment: DeploymentResponse) -> Mapping[str, str]:
    return (deployment.job_variables or {}).get("env") or {}


def last_commit(journal: Journal) -> CommitRecord | None:
    """The record of the code that the run's latest pass ran."""
    return max(journal.every(Records.COMMIT), key=lambda r: r["address"], default=None)


def pinned_commit(journal: Journal) -> CommitRecord | None:
    """None until a gate has asked. Those of an earlier release do not count."""
    has_asked = any("checkout" in gate for gate in journal.every(Records.GATE))
    return last_commit(journal) if has_asked else None


def check_out_pinned_commit() -> dict[str, str]:
    """Check out the commit that a run is pinned to, if it has one.

    This is a deployment's last pull step. Deployments store its name.
    """
    if not (run_id := os.environ.get("PREFECT__FLOW_RUN_ID")):
        return {}
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(UUID(run_id))
        # An alarm has its sleeper's arguments, which newer code may refuse.
        journal = Journal(InputStore(client, wakeups.run_to_wake(run) or run.id))
        for kind in ("run", "commit", "gate", "driver", "consent"):
            journal.refresh(kind)
        if not (run.deployment_id and journal.get(Records.RUN, 1)):
            return {}
        entrypoint = client.read_deployment(run.deployment_id).entrypoint or ""
    return prepare_code(journal, entrypoint.rpartition(":")[0])


def prepare_code(journal: Journal, module: str) -> dict[str, str]:
    """Give a run that has begun its code. Returns the pull step's outputs."""
    outputs, pin = {}, pinned_commit(journal)
    if pin and not consent_for_next_pass(journal).accept:
        try:
            outputs["directory"] = str(_check_out(pin, module))
        except UserError as error:
            os.environ[_FAILURE] = str(error)
    launch = Launch.read(journal)
    if launch.edition < EDITION:
        _recompile(Path(module), launch)
    return outputs


def _recompile(module: Path, launch: Launch) -> None:
    """A module of an earlier release cannot run, but its pipeline files are here too."""
    if edition_of(module.read_text(encoding="utf-8")) >= EDITION:
        return
    # In a process of its own, since the runtime does not import the compiler.
    command = [sys.executable, "-P", "-m", "squadron_gen", "_recompile"]
    options = [f"--pipeline={launch.pipeline}", f"--edition={launch.edition}"]
    done = subprocess.run(
        [*command, *options, "--", module], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise UserError(f"{module} could not be generated again:\n{done.stderr}")
    sys.stderr.write(done.stderr)


def _check_out(pin: CommitRecord, module: str) -> Path:
    """Returns the project's folder, in which Prefect will look for `module`."""
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    top = git(Workspace(Path.cwd(), env), "rev-parse", "--show-toplevel").rstrip("\n")
    code, folder = Workspace(Path(top), env), Path(top, pin["prefix"])
    if head(code) != pin["commit"]:
        if query(code, "cat-file", "-e", pin["commit"]) is None:
            git(code, "fetch", "--quiet", "origin", pin["commit"])
        git(code, "checkout", "--quiet", "--force", "--detach", pin["commit"])
    if module != pin["module"]:
        (folder / module).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / pin["module"], folder / module)
    os.chdir(folder)
    return folder


class DeployedCode:
    """The code that this pass has been given, in the present folder."""

    def __init__(self, called: CurrentFlow, deployment: DeploymentResponse) -> None:
        self._called, self._here = called, Workspace(Path.cwd(), os.environ)
        clone = clone_step(deployment)
        self.commit = head(self._here) if clone else None
        self.deployed_commit: str | None = clone.get("commit_sha") if clone else None
        # A worker takes these from the deployment as it is now, so they cannot be pinned.
        env, ours = job_env(deployment), (SOURCE, FILES, ENVIRONMENT, HEARTBEAT)
        settings = {k: v for k, v in env.items() if k not in ours}
        self.version = Version(
            module_text(called.flow.fn),
            deployed=[self.commit, settings],
            is_committed=bool(clone),
            read_files=dict if clone else _read_files,
        )

    def record(self, journal: Journal, turn: int, *, is_accepted: bool) -> None:
        """`is_accepted`: a person has moved the run here, and unsigned answers with it."""
        last = last_commit(journal)
        if not self.commit or (last and last["commit"] == self.commit):
            return
        journal.put(
            Records.COMMIT,
            turn,
            commit=self.commit,
            prefix=query(self._here, "rev-parse", "--show-prefix") or "",
            module=os.path.relpath(inspect.getfile(self._called.flow.fn)),
            source=os.environ.get(SOURCE),
            accepted=self.version.store(journal) if is_accepted else None,
        )

    def is_accepted(self, journal: Journal, *, just_now: bool) -> bool:
        """Whether a person has moved the run to this commit."""
        if not (self.commit and (last := last_commit(journal))):
            return False
        if last["commit"] != self.commit:
            return just_now
        stored = stored_version(journal, last["accepted"])
        return bool(stored and self.version.is_same_as(stored))

    def source(self, journal: Journal) -> str | None:
        last = last_commit(journal) if self.commit else None
        source = last["source"] if last else os.environ.get(SOURCE)
        return os.path.abspath(source) if source else None

    def warning(self, journal: Journal, run: str) -> str | None:
        """What to say of a pinned run whose deployment has moved on."""
        pin = pinned_commit(journal)
        if not (pin and self.commit):
            return None
        if pin["commit"] != self.commit:
            why = os.environ.get(_FAILURE)
            return (
                f"this run moves from commit {pin['commit'][:12]} to {self.commit[:12]}"
                + (f", since the first is not available: {why}" if why else "")
            )
        return pinned_warning(pin, self.deployed_commit, run)


def pinned_warning(pin: CommitRecord, deployed: str | None, run: str) -> str | None:
    if deployed in (None, pin["commit"]):
        return None
    return (
        f"this run stays on commit {pin['commit'][:12]}, which asked its gate. To move"
        f" it to what is deployed now: squadron resume {run} --accept-changes"
    )


def _read_files() -> dict[str, str]:
    paths = map(Path, json.loads(os.environ.get(FILES, "[]")))
    return {
        str(path): path.read_text(encoding="utf-8-sig", errors="replace")
        for path in paths
        if path.is_file()
    }
