"""An event on a forge that starts a run, and the tag that tells so on a deployment."""

from collections.abc import Iterable
from typing import NamedTuple

LABELED, UPDATED, COMMENT = "issue.labeled", "pull_request.updated", "comment"
# The argument that each gives its run.
NUMBER = "number"
_TAG, _TAG_FOR_ANYONE = "squadron-on:", "squadron-on-anyones:"


class ForgeTrigger(NamedTuple):
    event: str
    # The label or the command, for an event that has one.
    word: str = ""
    # Whether a person without write access can pull it.
    is_from_anyone: bool = False

    @property
    def tag(self) -> str:
        start = _TAG_FOR_ANYONE if self.is_from_anyone else _TAG
        return start + ":".join(filter(None, (self.event, self.word)))

    def describe(self) -> str:
        what = {
            LABELED: f'the label "{self.word}"',
            UPDATED: "a new or updated pull request",
            COMMENT: f'the comment "{self.word}"',
        }.get(self.event, self.event)
        return f"{what} from anyone" if self.is_from_anyone else what


def is_trigger_tag(tag: str) -> bool:
    return tag.startswith((_TAG, _TAG_FOR_ANYONE))


def triggers_in(tags: Iterable[str]) -> list[ForgeTrigger]:
    return [_from_tag(tag) for tag in sorted(tags) if is_trigger_tag(tag)]


def _from_tag(tag: str) -> ForgeTrigger:
    event, _, word = tag.partition(":")[2].partition(":")
    return ForgeTrigger(event, word, tag.startswith(_TAG_FOR_ANYONE))
