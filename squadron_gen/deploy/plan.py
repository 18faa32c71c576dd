"""Say what a deploy will do, and carry out the pruning of what has no pipeline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from prefect.events.actions import RunDeployment

from squadron_gen.common.caps import caps_in
from squadron_gen.common.forge_triggers import ForgeTrigger, is_trigger_tag, triggers_in
from squadron_gen.common.values import (
    Json,
    JsonMap,
    compact_json,
    dig,
    list_at,
    map_at,
    maps_at,
    number_at,
    text_at,
)
from squadron_gen.deploy import shared_automations
from squadron_gen.deploy.inventory import DeploymentInfo
from squadron_gen.deploy.tags import is_own_tag
from squadron_gen.deploy.waiting_runs import count_unfinished
from squadron_gen.runtime.hosting.worker.spending import stop_counting

_PARTS = {
    "arguments": "parameters",
    "concurrency": "concurrency_limit",
    "job variables": "work_pool.job_variables",
    "entrypoint": "entrypoint",
}


class Orphan(NamedTuple):
    deployment: DeploymentInfo
    # How many of its runs wait, or are under way.
    unfinished: int


def describe_entry(
    entry: JsonMap, before: DeploymentInfo | None, triggers: Json
) -> str:
    """`triggers` are those that the deployment has now, in the shape of an entry's."""
    name, pool = entry["name"], text_at(entry, "work_pool.name")
    if not before:
        return f'create  {name}, on "{pool}"'
    old = {**before.entry, "triggers": triggers}
    changed = ", ".join(_differences(old, entry))
    if (earlier := text_at(old, "work_pool.name")) != pool:
        origin = f'"{earlier}"' if earlier else "no pool"
        more = f"; change its {changed}" if changed else ""
        return f'move    {name}, from {origin} to "{pool}"{more}'
    return f"change  {name}: its {changed}" if changed else f"keep    {name}, as it is"


def _differences(old: JsonMap, new: JsonMap) -> Iterator[str]:
    readers = {
        "code": _code,
        "schedules": _schedules,
        "triggers": _triggers,
        "tags": _tags,
        "caps": _caps,
    }
    yield from (part for part, read in readers.items() if read(old) != read(new))
    for part, path in _PARTS.items():
        if (dig(old, path) or None) != (dig(new, path) or None):
            yield part


def _code(entry: JsonMap) -> object:
    return list_at(entry, "pull")


def _tags(entry: JsonMap) -> object:
    tags = map(str, list_at(entry, "tags"))
    return sorted(tag for tag in tags if not (is_trigger_tag(tag) or is_own_tag(tag)))


def _caps(entry: JsonMap) -> object:
    return caps_in(map(str, list_at(entry, "tags")))


def _forge_triggers(entry: JsonMap) -> list[ForgeTrigger]:
    return triggers_in(map(str, list_at(entry, "tags")))


def describe_forge_triggers(entry: JsonMap) -> Iterator[str]:
    for trigger in _forge_triggers(entry):
        yield f'watch   {entry["name"]} starts on {trigger.describe()}, if `squadron watch` runs'


def _schedules(entry: JsonMap) -> object:
    return sorted(
        repr(
            (
                each.get("cron")
                or text_at(each, "rrule").rpartition("\n")[2].removeprefix("RRULE:"),
                number_at(each, "interval") * 1.0,
                each.get("timezone") or "UTC",
                sorted(map_at(each, "parameters").items()),
            )
        )
        for each in maps_at(entry, "schedules")
    )


def _triggers(entry: JsonMap) -> object:
    return _forge_triggers(entry), sorted(
        compact_json(
            [
                sorted(map(str, list_at(each, "expect"))),
                *(
                    sorted(map_at(each, key).items())
                    for key in ("match", "match_related", "parameters")
                ),
            ]
        )
        for each in maps_at(entry, "triggers")
    )


def triggers_of(client: SyncPrefectClient | None, found: DeploymentInfo | None) -> Json:
    if not (client and found and found.id):
        return found and found.entry.get("triggers")
    return [
        {**each.trigger.model_dump(mode="json"), "parameters": action.parameters}
        for each in client.read_resource_related_automations(_resource(found))
        for action in each.actions
        if isinstance(action, RunDeployment)
        and each.name.startswith(f"{found.name}__automation_")
    ]


def with_runs(
    client: SyncPrefectClient | None, found: Sequence[DeploymentInfo]
) -> list[Orphan]:
    return [
        Orphan(each, count_unfinished(client, each.id) if client and each.id else 0)
        for each in found
    ]


def describe_orphan(orphan: Orphan, *, prunes: bool) -> str:
    name, count = orphan.deployment.name, orphan.unfinished
    waiting = f"{count} run{'s have' if count > 1 else ' has'} yet to end"
    if not prunes:
        then = f"pauses it, since {waiting}" if count else "removes it"
        return f"orphan  {name} has no pipeline; --prune {then}"
    if count:
        return (
            f"pause   {name}, which has no pipeline; prune again later, since {waiting}"
        )
    return f"remove  {name}, which has no pipeline"


def prune(client: SyncPrefectClient, orphan: Orphan) -> None:
    """A paused one starts no more runs, and its workers go on with those that it has."""
    if not (deployment := orphan.deployment.id):
        return
    client.pause_deployment(deployment)
    client.delete_resource_owned_automations(_resource(orphan.deployment))
    # A schedule may have started one since the plan was made.
    if not (orphan.unfinished or count_unfinished(client, deployment)):
        shared_automations.remove(client, deployment)
        stop_counting(client, deployment)
        client.delete_deployment(deployment)


def _resource(found: DeploymentInfo) -> str:
    return f"prefect.deployment.{found.id}"
