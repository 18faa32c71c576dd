"""One `squadron deploy`: work out all that it will do, and then do it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid4

from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file
from squadron_gen.common.values import JsonMap, as_list, list_at
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.deploy import (
    caps,
    entries,
    inventory,
    plan,
    project_file,
    registration,
    shared_automations,
)
from squadron_gen.deploy.alerts import Alerts, alerts_of
from squadron_gen.deploy.inventory import DeploymentInfo
from squadron_gen.deploy.required_files import files_read
from squadron_gen.deploy.shared_automations import Needs
from squadron_gen.deploy.sources import CodeSource
from squadron_gen.deploy.tags import names_receiver
from squadron_gen.project.programs import Program


class Target(NamedTuple):
    program: Program
    module: Path
    pool: str


class Release:
    """With no client, it is compared with prefect.yaml alone. `text` is that file's new one."""

    def __init__(
        self,
        client: SyncPrefectClient | None,
        targets: Sequence[Target],
        source: CodeSource,
        generated: Path,
        *,
        prunes: bool,
        notify: str | None = None,
    ) -> None:
        self._client, self._prunes, self._notify = client, prunes, notify
        self._programs = [target.program for target in targets]
        # By deployment, how many runs that waited for its budget now go on.
        self.woken: dict[UUID, int] = {}
        self._entries = [self._entry(target, source) for target in targets]
        if client:
            for program in self._programs:
                registration.check_blocks(client, program)
        before = read_file(project_file.FILE) if project_file.FILE.exists() else ""
        self.text = project_file.updated(before, self._entries)
        written = [DeploymentInfo(entry) for entry in project_file.entries_in(before)]
        self._existing = list(inventory.on_server(client)) if client else written
        self._needs = {each: self._needs_of(each) for each in self._programs}
        self._ours = ours = inventory.own_deployments(written, self._existing, source)
        self._doubt, found = "", []
        try:
            known = [program.pipeline for program in self._programs]
            found = inventory.orphans(ours, known, generated)
        except UserError as error:
            if prunes:
                raise UserError(f"nothing is pruned: {error}") from None
            self._doubt = f"(orphans are not listed: {error})"
        self._orphans = plan.with_runs(client, found)
        gone = {each.deployment.name for each in self._orphans if not each.unfinished}
        listed = inventory.own_deployments(written, [], source)
        removed = [each.name for each in listed if each.name in gone]
        if prunes and removed:
            self.text = project_file.updated(before, self._entries, removed)

    def _entry(self, target: Target, source: CodeSource) -> JsonMap:
        program, module, name = target
        client = self._client
        pool = (
            registration.find_pool(client, name)
            if client
            else entries.WorkPool(name, None)
        )
        entry = entries.entry(program, module, source, pool, files_read(program))
        if client:
            registration.keep_anchors(client, program, entry)
        return entry

    def _deployed(self, program: Program) -> DeploymentInfo | None:
        name, flow = entries.deployment_name(program), flow_name(program.pipeline.name)
        same = (e for e in self._existing if e.name == name and e.flow in (None, flow))
        return next(same, None)

    def _alerts(self, program: Program) -> Alerts | None:
        before = self._deployed(program)
        tags = list_at(before.entry, "tags") if before else []
        return alerts_of(program, self._notify, tags)

    def _needs_of(self, program: Program) -> Needs:
        alerts, client = self._alerts(program), self._client
        return Needs(program, alerts.rules(client) if alerts and client else None)

    def check_room(self, client: SyncPrefectClient, *, may_try: bool) -> None:
        """Raises UserError unless the account has room for the new automations."""
        needs, triggers = {}, 0
        for program, entry in zip(self._programs, self._entries, strict=True):
            before = self._deployed(program)
            needs[before.id if before and before.id else uuid4()] = self._needs[program]
            triggers += len(list_at(entry, "triggers"))
            triggers -= len(as_list(plan.triggers_of(client, before)))
        shared = shared_automations.count_new(client, needs)
        # The triggers are made first, before a shared one can free any room.
        needed = triggers + max(shared, 0)
        shared_automations.check_room(client, needed, may_try=may_try)

    def plan(self) -> Iterator[str]:
        for program, entry in zip(self._programs, self._entries, strict=True):
            before = self._deployed(program)
            yield plan.describe_entry(
                entry, before, plan.triggers_of(self._client, before)
            )
            yield from plan.describe_forge_triggers(entry)
            if before and before.is_paused:
                yield f"note    {before.name} stays paused, until you resume it in Prefect"
            yield from caps.describe_caps(program, before)
            if alerts := self._alerts(program):
                yield from alerts.describe(entries.deployment_name(program))
            if self._notify and names_receiver(program):
                yield "note    --notify replaces the blocks in deploy.notify until the next deploy"
            plain = entries.name_in(program.pipeline.name, None)
            if program.environment and any(each.name == plain for each in self._ours):
                yield f"note    {plain}, made with no --env, stays and keeps its schedules"
        for orphan in self._orphans:
            yield plan.describe_orphan(orphan, prunes=self._prunes)
        if self._doubt or not (self._entries or self._orphans):
            yield self._doubt or "nothing to do"

    def carry_out(
        self,
        client: SyncPrefectClient,
        limits: dict[str, int],
        warn: Callable[[str], None],
    ) -> list[UUID]:
        """Returns the id of each target's deployment."""
        write_file(project_file.FILE, self.text)
        registration.set_model_limits(client, limits)
        ids = registration.register(client, self._programs) if self._programs else []
        programs = dict(zip(ids, self._programs, strict=True))
        for id, program in programs.items():
            self.woken[id] = caps.wake_if_affordable(client, id, program)
        needs = {id: self._needs[program] for id, program in programs.items()}
        for warning in shared_automations.set_up(client, needs):
            warn(warning)
        for orphan in self._orphans if self._prunes else ():
            plan.prune(client, orphan)
        return ids
