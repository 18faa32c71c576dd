"""Keep one automation for each rule, which lists the deployments that have it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.events.schemas.automations import AutomationCore

from squadron_gen.common.errors import UserError
from squadron_gen.deploy.automation_lock import editing_automations
from squadron_gen.deploy.automations import (
    FAILURE,
    LATE,
    LOST,
    NEEDS_PERSON,
    RESUME,
    REWAKE,
    WITHOUT_GATES,
    NotificationBlock,
    Rule,
    recovery_rules,
)
from squadron_gen.project.programs import Program
from squadron_gen.server.account import Account

# Version 0.1.0 made automations with these names for each deployment.
_UNSHARED = {
    "squadron: a gate of .+ waits": NEEDS_PERSON,
    "squadron: a run of .+ has left problems open": NEEDS_PERSON,
    "squadron: a run of .+ has failed or crashed": FAILURE,
    "squadron: a run of .+ has lost its worker": LOST,
    "squadron: resume a crashed run of .+": RESUME,
}
_SHARED = (*_UNSHARED.values(), WITHOUT_GATES, LATE, REWAKE)
# These list no deployments, so they go when the last of ours does.
_FOR_ALL = (RESUME, REWAKE)
# A deploy goes on without these. Each has what then follows.
_DISPENSABLE = {
    LOST: "a run whose worker dies will stay Running",
    REWAKE: "a run whose wake-up loses its worker will stay Suspended",
}
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PAGE = 200
# A deploy looks again, for what a person or an earlier release has changed meanwhile.
_ROUNDS = 6
_COMPARED = {"match", "match_related", "after", "expect", "within", "posture"}

# By the id of a deployment, all the rules that it is to have.
_Wanted = Mapping[str, set[Rule]]


class Needs(NamedTuple):
    """What one deployment needs. With no `alerts`, it keeps those that it has."""

    program: Program
    alerts: set[Rule] | None = None


class _Stored(NamedTuple):
    """One of our automations, as Prefect has it."""

    id: str
    rule: Rule
    deployments: frozenset[str]
    is_shared: bool
    automation: AutomationCore


class _Changes(NamedTuple):
    created: list[AutomationCore]
    updated: dict[str, AutomationCore]
    deleted: list[str]


def set_up(client: SyncPrefectClient, needs: Mapping[UUID, Needs]) -> list[str]:
    """Returns warnings."""
    return _bring_about(client, _wanted(_read(client), needs))


def remove(client: SyncPrefectClient, deployment: UUID) -> None:
    _bring_about(client, {str(deployment): set()})


def count_new(client: SyncPrefectClient, needs: Mapping[UUID, Needs]) -> int:
    """How much more room `set_up` needs. Nobody can opt out of REWAKE, so it needs none."""
    stored = _read(client)
    changes = _changes(stored, _wanted(stored, needs))
    created = [each for each in changes.created if each.name != REWAKE]
    return len(created) - len(changes.deleted)


def check_room(client: SyncPrefectClient, needed: int, *, may_try: bool = True) -> None:
    """Where the account's limit cannot be read, `may_try` lets it be found by trying."""
    if needed <= 0:
        return
    free, refusal = Account(client).free_automations(), ""
    if free is None and may_try:
        free, refusal = _try_for_room(client, needed)
    if free is not None and free < needed:
        raise UserError(
            f"this needs {needed} more automation{'s' * (needed > 1)}, and the Prefect"
            f" account has room for {free}{refusal}. Nothing was changed. Delete some"
            " under Automations, or do with fewer: alerts take three, or two with"
            " `late: none` under deploy.notify, and resumeOnCrash and each trigger take one"
        )


def check_room_to_serve(
    client: SyncPrefectClient, deployment: UUID | None, needs: Needs
) -> None:
    triggers = len(needs.program.deploy.get("triggers", ()))
    if deployment:
        resource = f"prefect.deployment.{deployment}"
        triggers -= len(client.read_resource_related_automations(resource))
    shared = count_new(client, {deployment or uuid4(): needs})
    check_room(client, max(triggers, 0) + max(shared, 0))


def _try_for_room(client: SyncPrefectClient, needed: int) -> tuple[int, str]:
    """How many of them can be made, and why no more. Those made cover no deployment."""
    idle = Rule(LOST, seconds=60).automation([str(uuid4())])
    idle.name = "squadron: a test for room, which may be deleted"
    with ExitStack() as stack:
        for made in range(needed):
            try:
                stack.callback(client.delete_automation, client.create_automation(idle))
            except httpx.HTTPStatusError as error:
                if not error.response.is_client_error:
                    raise
                return made, f" (it answered {error.response.text[:300]})"
    return needed, ""


def _read(client: SyncPrefectClient) -> list[_Stored]:
    return sorted(filter(None, map(_recognised, _every(client))), key=lambda s: s.id)


def _every(client: SyncPrefectClient) -> Iterator[dict[str, Any]]:
    # The client's own methods send nulls that Cloud's API does not allow.
    for offset in count(0, _PAGE):
        body = {"limit": _PAGE, "offset": offset}
        page = client.request("POST", "/automations/filter", json=body).json()
        yield from page
        if len(page) < _PAGE:
            return


def _recognised(found: dict[str, Any]) -> _Stored | None:
    """None for a person's own, or one that has been edited into something else."""
    title, trigger = found["name"], found["trigger"]
    is_shared = title in _SHARED
    earlier = (name for old, name in _UNSHARED.items() if re.fullmatch(old, title))
    name = title if is_shared else next(earlier, None)
    if not name or trigger["type"] != "event" or not found["actions"]:
        return None
    automation, action = AutomationCore.model_validate(found), found["actions"][0]
    if name == LOST:
        rule = Rule(name, seconds=int(trigger["within"]))
    elif name in _FOR_ALL:
        rule = Rule(name)
    elif block := action.get("block_document_id"):
        is_webhook = action["type"] == "call-webhook"
        seconds = int(trigger["within"]) if name == LATE else 0
        rule = Rule(name, NotificationBlock(UUID(block), is_webhook), seconds)
    else:
        return None
    ids = _ID.findall(json.dumps([trigger["match"], trigger["match_related"]]))
    return _Stored(found["id"], rule, frozenset(ids), is_shared, automation)


def _wanted(stored: list[_Stored], needs: Mapping[UUID, Needs]) -> _Wanted:
    def present_alerts(deployment: str) -> set[Rule]:
        return {
            each.rule
            for each in stored
            if each.rule.receiver and deployment in each.deployments
            # One that a person has turned off must not come back as part of another.
            and (each.is_shared or each.automation.enabled)
        }

    return {
        str(id): recovery_rules(program)
        | (present_alerts(str(id)) if alerts is None else alerts)
        for id, (program, alerts) in needs.items()
    }


def _changes(stored: list[_Stored], wanted: _Wanted) -> _Changes:
    changes = _Changes([], {}, [])
    shared: dict[Rule, list[_Stored]] = defaultdict(list)
    for each in stored:
        if each.is_shared:
            shared[each.rule].append(each)
        elif each.deployments & wanted.keys():
            changes.deleted.append(each.id)
    rules = {rule for own in wanted.values() for rule in own}
    watched = {
        id for each in stored if each.rule.name == LOST for id in each.deployments
    }
    is_last = not rules and bool(watched) and watched <= wanted.keys()
    # REWAKE comes last, so that it takes no room which was counted for another.
    for rule in sorted(
        rules | shared.keys(), key=lambda r: (r.name == REWAKE, repr(r))
    ):
        found = shared[rule]
        before = {id for each in found for id in each.deployments}
        own = {id for id in wanted if rule in wanted[id]}
        after = (before - wanted.keys()) | own
        is_unused = is_last if rule.name in _FOR_ALL else not after
        if is_unused:
            changes.deleted.extend(each.id for each in found)
        elif not found:
            changes.created.append(rule.automation(after))
        elif own or after != before:
            # Two deploys of an earlier release may each have made one.
            kept, *doubles = found
            changes.deleted.extend(each.id for each in doubles)
            automation = rule.automation(after)
            automation.enabled = kept.automation.enabled
            if _essence(automation) != _essence(kept.automation):
                changes.updated[kept.id] = automation
    return changes


def _essence(automation: AutomationCore) -> object:
    """One that is left alone keeps track of the runs that are under way."""
    actions = [action.model_dump() for action in automation.actions]
    return automation.trigger.model_dump(include=_COMPARED), actions


def _bring_about(client: SyncPrefectClient, wanted: _Wanted) -> list[str]:
    stored = _read(client)
    if not any(_changes(stored, wanted)):
        return _turned_off(stored, wanted)
    # By name, the warning for each that Prefect would not make.
    refused: dict[str, str] = {}
    with editing_automations(client):
        for round in count():
            changes = _changes(stored := _read(client), wanted)
            created = [each for each in changes.created if each.name not in refused]
            if not (created or changes.updated or changes.deleted):
                break
            if round == _ROUNDS:
                _require(stored, wanted, besides=set(refused))
                break
            for id, automation in changes.updated.items():
                _update(client, id, automation)
            for automation in created:
                # The room that it needs may be that of one which is about to go.
                refused |= _create(client, automation, may_wait=bool(changes.deleted))
            for id in changes.deleted:
                _delete(client, id)
    return [*refused.values(), *_turned_off(stored, wanted)]


def _require(stored: list[_Stored], wanted: _Wanted, *, besides: set[str]) -> None:
    """Raises UserError unless each deployment has its rules, and no other alerts."""
    for id, rules in wanted.items():
        has = {s.rule for s in stored if id in s.deployments or s.rule.name in _FOR_ALL}
        missing = {rule for rule in rules - has if rule.name not in besides}
        extra = {rule for rule in has - rules if rule.receiver}
        if wrong := sorted(rule.name for rule in missing | extra):
            raise UserError(
                f'the automation "{wrong[0]}" could not be set, perhaps since other'
                " deploys keep changing it; run this command again"
            )


def _turned_off(stored: list[_Stored], wanted: _Wanted) -> list[str]:
    """Whoever turned one off may have meant only the deployments that it had then."""
    rules = {rule for own in wanted.values() for rule in own}
    return [
        f'the automation "{each.rule.name}" is turned off in Prefect, and does nothing'
        " for this deployment until you turn it on"
        for each in stored
        if each.is_shared and each.rule in rules and not each.automation.enabled
    ]


def _create(
    client: SyncPrefectClient, automation: AutomationCore, *, may_wait: bool
) -> dict[str, str]:
    """Returns its name with a warning, if the deploy has to do without it."""
    try:
        client.create_automation(automation)
    except httpx.HTTPStatusError as error:
        if error.response.is_client_error and may_wait:
            return {}
        if not (loss := _DISPENSABLE.get(automation.name)):
            raise
        cause = f"Prefect refused an automation: {error.response.text[:300]}"
        return {automation.name: f"{loss}, since {cause}"}
    return {}


def _update(client: SyncPrefectClient, id: str, automation: AutomationCore) -> None:
    # The client's own method leaves out fields that the server requires.
    body = automation.model_dump(mode="json", exclude={"owner_resource"})
    with _unless_gone():
        client.request("PUT", "/automations/{id}", path_params={"id": id}, json=body)


def _delete(client: SyncPrefectClient, id: str) -> None:
    with _unless_gone():
        client.delete_automation(UUID(id))


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Another deploy may have deleted it just now."""
    try:
        yield
    except httpx.HTTPStatusError as error:
        if error.response.status_code != httpx.codes.NOT_FOUND:
            raise
