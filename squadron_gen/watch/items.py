"""What one tick has read of a repository, so that it asks for nothing twice."""

from functools import cache, cached_property

from squadron_gen.forge.client import NOT_FOUND, ForgeClient
from squadron_gen.forge.rest import ForgeError
from squadron_gen.forge.values import (
    Comment,
    Event,
    Issue,
    PullRequest,
    Review,
    overall_state,
)

_GONE = 410


class Item:
    """An issue or a pull request."""

    def __init__(self, client: ForgeClient, issue: Issue) -> None:
        self.client, self.issue, self.number = client, issue, issue.number
        # Set if the forge has yet to list something, so that the next tick looks again.
        self.is_unsettled = False

    @cached_property
    def comments(self) -> list[Comment]:
        return self.client.comments(self.number)

    @cached_property
    def events(self) -> list[Event]:
        return self.client.events(self.number)

    @cached_property
    def pull(self) -> PullRequest:
        return self.client.pull_request(self.number)

    @cached_property
    def reviews(self) -> list[Review]:
        return self.client.reviews(self.number)


class Items:
    def __init__(self, client: ForgeClient, since: float) -> None:
        self._client = client
        # Those that have changed since then, and the forge's time when it said so.
        self.listed, self.now = client.issues_since(since), client.now
        self._known: dict[int, Item | None] = {
            each.number: Item(client, each) for each in self.listed
        }
        self.state_of_checks = cache(
            lambda commit: overall_state(client.checks(commit))
        )

    def get(self, number: int) -> Item | None:
        """None if it has been deleted, or moved to another repository."""
        if number not in self._known:
            self._known[number] = self._read(number)
        return self._known[number]

    def _read(self, number: int) -> Item | None:
        try:
            issue = self._client.issue(number)
        except ForgeError as error:
            if error.status in (NOT_FOUND, _GONE):
                return None
            raise
        return Item(self._client, issue) if issue.number == number else None

    def unsettled(self) -> list[int]:
        return [n for n, item in self._known.items() if item and item.is_unsettled]
