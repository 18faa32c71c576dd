"""Try what deployed runs assume of Prefect, with one small run that is then removed."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID, uuid4

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.events.actions import DoNothing
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from squadron_gen.common.errors import UserError
from squadron_gen.deploy import automations, shared_automations
from squadron_gen.runtime.hosting.flow_runs import read_spending
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore, reaching
from squadron_gen.runtime.journal.records import Records, result_from_json

_BYTES = 600_000
_PIPELINE = f"""\
name: NAME
steps:
  - id: large
    run: echo ran >> ran.txt; head -c {_BYTES} /dev/zero | tr '\\0' x
  - id: ask
    gate:
      prompt: This is a test by `squadron doctor --cloud`, and needs no answer.
      timeout: 1h
      onReject: fail
  - id: measure
    run: wc -c
    input: $large.stdout
"""
_PATIENCE_SECONDS, _ALERT_SECONDS = 300, 120
_LOOK_SECONDS, _CLOUD_LOOK_SECONDS = 1, 6
_STOP_SECONDS = 30
_ACTION = "prefect.automation.action."

T = TypeVar("T")


def try_workspace(
    client: SyncPrefectClient, notify: str | None, say: Callable[[str], None]
) -> bool:
    """Says of each assumption whether it held. True if all did."""
    receiver = automations.find_receiver(client, notify)
    with tempfile.TemporaryDirectory(prefix="squadron-doctor-") as folder:
        trial = _Trial(client, Path(folder), receiver)
        has_held, may_go_on = True, True
        try:
            for assumption, check, is_needed in trial.checks():
                if not may_go_on:
                    say(f"- not tried: {assumption}")
                elif not _report(client, assumption, check, say):
                    has_held, may_go_on = False, not is_needed
        finally:
            removal = f"all that was made for {trial.name} can be removed"
            has_held &= _report(client, removal, trial.remove, say)
    return has_held


def _report(
    client: SyncPrefectClient,
    assumption: str,
    check: Callable[[], None],
    say: Callable[[str], None],
) -> bool:
    try:
        with reaching(client.api_url):
            check()
    except (UserError, ObjectNotFound) as error:
        say(f"✗ broken: {assumption}\n    {error}")
        return False
    say(f"✓ held: {assumption}")
    return True


def _require(is_so: object, otherwise: str) -> None:
    if not is_so:
        raise UserError(otherwise)


class _Trial:
    """`squadron serve` carries out the run, so it needs no work pool and no remote."""

    def __init__(
        self,
        client: SyncPrefectClient,
        folder: Path,
        receiver: automations.NotificationBlock | None,
    ) -> None:
        self._client, self._folder, self._receiver = client, folder, receiver
        self.name = f"squadron-doctor-{secrets.token_hex(4)}"
        self._server: subprocess.Popen[bytes] | None = None
        self._alert: UUID | None = None
        self._log = folder / "serve.log"
        is_cloud = bool(get_current_settings().api.key)
        self._pause = _CLOUD_LOOK_SECONDS if is_cloud else _LOOK_SECONDS

    def checks(self) -> list[tuple[str, Callable[[], None], bool]]:
        """Each assumption, its check, and whether the later ones need it."""
        large = f"a record of {_BYTES:,} bytes is stored in parts, and reads back whole"
        return [
            ("a deployment can be made", self._deploy, True),
            ("an automation may watch for lost workers", self._check_watch, False),
            ("there is room for an alert", self._make_alert, False),
            ("a run starts, and suspends at a gate with a form", self._suspend, True),
            (large, self._read_large_record, False),
            ("a record cannot be written twice", self._write_twice, False),
            ("a read can leave out the records that it has", self._read_rest, False),
            ("a gate's deadline schedules a wake-up", self._find_wakeup, False),
            ("a waiting gate sets off one alert", self._await_alert, False),
            ("an answer in the form resumes the run", self._resume, True),
            ("a finished step is not run again", self._count_executions, False),
            ("an answer in time calls the wake-up off", self._check_wakeup, False),
            ("a run keeps its labels, and its summary", self._read_traces, False),
        ]

    def _deploy(self) -> None:
        (self._folder / "trial.yaml").write_text(_PIPELINE.replace("NAME", self.name))
        # The settings may come from a file in this folder, which the process leaves.
        settings = get_current_settings().to_environment_variables(exclude_unset=True)
        own = {
            "SQUADRON_STATE_DIR": str(self._folder / "state"),
            "PREFECT_RUNNER_POLL_FREQUENCY": str(self._pause),
        }
        with self._log.open("w") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "squadron_gen", "serve", "trial.yaml"],
                cwd=self._folder,
                env=os.environ | settings | own,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._until(lambda: "Serving" in self._printed(), "the deployment", pause=0.2)
        path = f"{self.name}/{self.name}"
        self._deployment = self._client.read_deployment_by_name(path).id

    def _check_watch(self) -> None:
        lines = self._printed().splitlines()
        refusals = [line for line in lines if "refused an automation" in line]
        _require(not refusals, "".join(refusals).removeprefix("warning: "))

    def _make_alert(self) -> None:
        """Apart from the shared ones, so that its firings can be counted."""
        shared_automations.check_room(self._client, 1)
        to = self._receiver or automations.NotificationBlock(uuid4(), False)
        rule = automations.Rule(automations.NEEDS_PERSON, to)
        alert = rule.automation([str(self._deployment)])
        alert.name = self.name
        if not self._receiver:
            alert.actions = [DoNothing()]
        self._alert = self._client.create_automation(alert)

    def _suspend(self) -> None:
        create = self._client.create_flow_run_from_deployment
        self._run = create(self._deployment, name=self.name).id
        self._store = InputStore(self._client, self._run)
        state = self._await_rest(StateType.PAUSED).state
        keys = state.state_details.run_input_keyset if state else None
        _require(keys, "its state names no form")
        key = (keys or {})["schema"]
        schema = self._until(lambda: self._store.read(key).get(key), "the form")
        self._gate = json.loads(schema.value)["properties"]["gate"]["default"]
        self._journal = Journal(self._store).refresh()

    def _read_large_record(self) -> None:
        record = self._journal.get(Records.STEP, "large")
        text = result_from_json(record["result"]).stdout if record else ""
        _require(text == "x" * _BYTES, f"{len(text or ''):,} bytes came back")

    def _write_twice(self) -> None:
        self._store.create("trial-1", "first")
        _require(not self._store.create("trial-1", "second"), "both were accepted")
        kept = self._store.read("trial-1")["trial-1"].value
        _require(kept == "first", "the second took the place of the first")

    def _read_rest(self) -> None:
        for key in "trial-1", "trial-2":
            self._store.create(key, "first")
        found = self._client.filter_flow_run_input(self._run, "trial-", 9, {"trial-1"})
        keys = [each.key for each in found]
        _require(keys == ["trial-2"], f"it gave {keys}, and not only trial-2")

    def _wakeup(self) -> FlowRun:
        alarms = self._journal.every(Records.ALARM)
        _require(alarms, "none was scheduled")
        return self._client.read_flow_run(UUID(alarms[0]["id"]))

    def _find_wakeup(self) -> None:
        alarm = self._wakeup()
        _require(alarm.state_type == StateType.SCHEDULED, f"it is {alarm.state_name}")

    def _check_wakeup(self) -> None:
        alarm = self._wakeup()
        _require(alarm.state_type == StateType.CANCELLED, f"it is {alarm.state_name}")

    def _await_alert(self) -> None:
        _require(self._alert, "there was no room for it")
        criteria = {
            "resource": {"id": [f"prefect.automation.{self._alert}"]},
            "event": {"name": [f"{_ACTION}executed", f"{_ACTION}failed"]},
        }

        def firings() -> Any:
            return self._post("/events/filter", filter=criteria)["events"]

        found = self._until(firings, "the alert", seconds=_ALERT_SECONDS)
        reason = found[0]["payload"].get("reason")
        _require(found[0]["event"].endswith("executed"), f"it failed: {reason}")
        _require(len(found) == 1, f"it was set off {len(found)} times")

    def _resume(self) -> None:
        answer = {"decision": "approve", "gate": self._gate}
        result = self._client.resume_flow_run(self._run, answer)
        reason = getattr(result.details, "reason", "")
        _require(result.status.value == "ACCEPT", f"Prefect refused it: {reason}")
        self._await_rest(StateType.COMPLETED)
        record = self._journal.fetch(Records.STEP, "measure")
        size = result_from_json(record["result"]).output if record else None
        _require(size == _BYTES, f"the step after the gate was given {size} bytes")

    def _count_executions(self) -> None:
        times = len((self._folder / "ran.txt").read_text().split())
        _require(times == 1, f"it ran {times} times")

    def _read_traces(self) -> None:
        labels = self._client.read_flow_run(self._run).labels
        _require(
            read_spending(labels) is not None, "the label with its cost is missing"
        )
        _require(self._artifacts([str(self._run)]), "it has no artifact")

    def _artifacts(self, runs: list[str]) -> list[str]:
        found = self._post(
            "/artifacts/filter", artifacts={"flow_run_id": {"any_": runs}}
        )
        return [each["id"] for each in found]

    def _await_rest(self, expected: StateType) -> FlowRun:
        def resting() -> FlowRun | None:
            run = self._client.read_flow_run(self._run)
            is_resting = run.state and (run.state.is_final() or run.state.is_paused())
            return run if is_resting else None

        run = self._until(resting, "the run")
        message = run.state.message if run.state else ""
        _require(run.state_type == expected, f"it is {run.state_name}: {message}")
        return run

    def _until(
        self,
        condition: Callable[[], T | None],
        what: str,
        *,
        seconds: float = _PATIENCE_SECONDS,
        pause: float | None = None,
    ) -> T:
        give_up = time.monotonic() + seconds
        while not (value := condition()):
            if self._server and self._server.poll() is not None:
                last_words = " ".join(self._printed().strip().splitlines()[-3:])
                raise UserError(f"`squadron serve` has stopped: {last_words}")
            _require(time.monotonic() < give_up, f"{what} did not come in {seconds} s")
            time.sleep(pause or self._pause)
        return value

    def _printed(self) -> str:
        return self._log.read_text(errors="replace")

    def _post(self, route: Any, **body: object) -> Any:
        return self._client.request("POST", route, json=body).json()

    def remove(self) -> None:
        """As much as can be. Raises UserError that names the rest."""
        self._stop_server()
        left = []
        for what, removal in self._removals():
            try:
                with reaching(self._client.api_url), suppress(ObjectNotFound):
                    removal()
            except UserError as error:
                left.append(f"{what} is left ({error})")
        _require(not left, "\n    ".join(left))

    def _stop_server(self) -> None:
        if server := self._server:
            server.terminate()
            try:
                server.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()

    def _removals(self) -> list[tuple[str, Callable[[], None]]]:
        """Found by name, since a step that was broken may have made some of them."""
        client, own = self._client, {"name": {"any_": [self.name]}}
        found: list[tuple[str, Callable[[], None]]] = []
        if self._alert:
            found.append(("its alert", partial(client.delete_automation, self._alert)))
        runs = [each["id"] for each in self._post("/flow_runs/filter", flows=own)]
        for id in map(UUID, self._artifacts(runs) if runs else ()):
            found.append((f"the artifact {id}", partial(client.delete_artifact, id)))
        for id in runs:
            found.append((f"the run {id}", partial(client.delete_flow_run, id)))
        for each in self._post("/deployments/filter", flows=own):
            id = UUID(each["id"])
            leave = partial(shared_automations.remove, client, id)
            found.append(("its place in the shared automations", leave))
            found.append(("its deployment", partial(client.delete_deployment, id)))
        for each in self._post("/flows/filter", flows=own):
            found.append(("its flow", partial(client.delete_flow, each["id"])))
        return found
