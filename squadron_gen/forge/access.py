"""Find out what a token may do, without changing anything."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.rest import ForgeError
from squadron_gen.forge.values import User


class Finding(NamedTuple):
    what: str
    # None if it works.
    fault: str | None = None


def check_access(
    client: ForgeClient, steps: Collection[ActionKind]
) -> Iterator[Finding]:
    """For a pipeline with steps of these kinds."""
    name = client.location.repository
    try:
        me, repository = client.me, client.repository()
    except ForgeError as error:
        yield Finding(f"the token may read {name}", str(error))
        return
    yield Finding(f'the token belongs to "{me.login}", and may read {name}')
    branch = repository.default_branch
    if ActionKind.ISSUE in steps or ActionKind.COMMENT in steps:
        yield _tried("read issues", lambda: client.issues_since(client.now))
    if ActionKind.ISSUE in steps:
        # Anyone may ask about themselves, so it has to be somebody else.
        owner = name.partition("/")[0]
        yield _tried(
            "ask who has write access", lambda: client.may_write(User(1, owner))
        )
    if ActionKind.PULL_REQUEST in steps or ActionKind.MERGE_PULL_REQUEST in steps:
        yield _tried("push", client.check_push)
        yield _tried(
            "read pull requests", lambda: client.pull_requests_since(client.now)
        )
    if ActionKind.CHECKS in steps:
        yield _tried("read checks", lambda: client.checks(branch))


def _tried(what: str, request: Callable[[], object]) -> Finding:
    try:
        request()
    except ForgeError as error:
        return Finding(f"the token may {what}", str(error))
    return Finding(f"the token may {what}")
