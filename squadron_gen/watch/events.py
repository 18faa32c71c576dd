"""Find the events of one issue or pull request that fit a deployment's triggers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from squadron_gen.common.forge_triggers import COMMENT, LABELED, UPDATED, ForgeTrigger
from squadron_gen.forge.marks import is_marked
from squadron_gen.forge.values import Trigger, User
from squadron_gen.runtime.hosting.worker.triggered import Cause
from squadron_gen.watch.items import Item


class Found(NamedTuple):
    cause: Cause
    # Why it starts nothing, whoever did it.
    flaw: str | None = None
    # Whether its trigger takes it from a person without write access.
    is_from_anyone: bool = False


def find_events(
    item: Item, triggers: Sequence[ForgeTrigger], since: float
) -> list[Found]:
    """The newest first. Nobody's rights are looked at yet."""
    finders = {LABELED: _labels, UPDATED: _pushes, COMMENT: _commands}
    found = [
        each._replace(is_from_anyone=trigger.is_from_anyone)
        for trigger in triggers
        if item.issue.is_open and trigger.event in finders
        for each in finders[trigger.event](item, trigger)
        if each.cause.trigger.at >= since
    ]
    return sorted(found, key=lambda each: each.cause.trigger.at)[::-1]


def _cause(item: Item, event: str, key: object, by: User, at: float) -> Cause:
    trigger = Trigger(event, item.number, at, by, item.issue.body_digest)
    return Cause(f"{event} {key}", trigger)


def _labels(item: Item, trigger: ForgeTrigger) -> Iterator[Found]:
    """Only the one by which the issue has the label now."""
    name = trigger.word.casefold()
    if item.issue.is_pull_request or name not in map(str.casefold, item.issue.labels):
        return
    events = [
        e for e in item.events if e.kind == "labeled" and e.label.casefold() == name
    ]
    item.is_unsettled |= not events
    for event in events[-1:]:
        yield Found(_cause(item, LABELED, event.id, event.actor, event.at))


def _commands(item: Item, trigger: ForgeTrigger) -> Iterator[Found]:
    words = trigger.word.casefold().split()
    for comment in item.comments:
        is_command = comment.body.casefold().split()[: len(words)] == words
        if is_command and not is_marked(comment.body):
            cause = _cause(item, COMMENT, comment.id, comment.author, comment.created)
            # Another person may have done that.
            yield Found(cause, "it has been edited" if comment.is_edited else None)


def _pushes(item: Item, trigger: ForgeTrigger) -> Iterator[Found]:
    """The opening of a pull request, or the push of its present head."""
    if not item.issue.is_pull_request:
        return
    pull, opened = item.pull, item.issue.created
    opening = _cause(item, UPDATED, pull.commit, pull.author, opened)
    if pull.is_from_fork and trigger.is_from_anyone:
        # GitHub does not tell who pushed to a fork, or when. Each head is used once.
        yield Found(_cause(item, UPDATED, pull.commit, pull.author, item.issue.updated))
    elif pull.is_from_fork:
        yield Found(opening, "it is from a fork, where anyone may have pushed")
    elif not (push := item.client.last_push(pull)):
        item.is_unsettled = True
    elif push.at <= opened:
        yield Found(opening)
    else:
        yield Found(_cause(item, UPDATED, pull.commit, push.actor, push.at))
