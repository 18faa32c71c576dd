"""An event on a forge that starts a run, and the tag that tells so on a deployment."""

from collections.abc import Iterable
from typing import NamedTuple

LABELED, UPDATED, COMMENT = "issue.labeled", "pull_request.updated", "comment"
# The argument that each gives its run.
NUMBER = "number"
_TAG = "squadron-on:"


class ForgeTrigger(NamedTuple):
    event: str
    # The label or the command, for an event that has one.
    word: str = ""

    @property
    def tag(self) -> str:
        return _TAG + ":".join(filter(None, self))

    def describe(self) -> str:
        return {
            LABELED: f'the label "{self.word}"',
            UPDATED: "a new or updated pull request",
            COMMENT: f'the comment "{self.word}"',
        }.get(self.event, self.event)


def is_trigger_tag(tag: str) -> bool:
    return tag.startswith(_TAG)


def triggers_in(tags: Iterable[str]) -> list[ForgeTrigger]:
    found = (tag.removeprefix(_TAG) for tag in sorted(tags) if is_trigger_tag(tag))
    return [ForgeTrigger(*text.split(":", 1)) for text in found]
