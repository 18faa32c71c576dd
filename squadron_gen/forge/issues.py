"""Read an issue or a pull request, and keep only what may be passed on to an agent."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.invisible import without_invisible
from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.hidden_text import without_hidden_text
from squadron_gen.forge.marks import is_ours
from squadron_gen.forge.values import Comment, EditTimes, Issue, Trigger, User


class Discussion(NamedTuple):
    issue: Issue
    # With the texts of reviews, and their comments on lines.
    comments: list[Comment]
    # In words, what was not passed on.
    left_out: list[str]


def why_not_to_start(
    client: ForgeClient, user: User, *, from_anyone: bool = False
) -> str | None:
    """None if what they do on the forge may start a run."""
    if user == client.me:
        return f'"{user.login}" is the account of the forge\'s token'
    if user.login.endswith("[bot]"):
        return f'"{user.login}" is a bot'
    if from_anyone or client.may_write(user):
        return None
    return f'"{user.login}" has no write access'


def read_discussion(
    client: ForgeClient,
    number: int,
    trigger: Trigger | None,
    *,
    from_anyone: bool = False,
) -> Discussion:
    """What people with write access wrote, as it stood at the trigger if there was one.

    With `from_anyone`, what all others wrote is kept too.
    """

    def is_heard(author: User) -> bool:
        return from_anyone or client.may_write(author)

    issue = client.issue(number)
    if not (is_heard(issue.author) or issue.author == client.me):
        raise UserError(
            f'#{number} was written by "{issue.author.login}", who has no write access'
            f" to {client.location.repository}, so it is not read"
        )
    cutoff = trigger.at if trigger else math.inf
    if issue.created > cutoff:
        raise UserError(f"#{number} was opened after the trigger, so it is not read")
    has_changed = issue.updated > cutoff
    may_have_edits = has_changed or (trigger and issue.is_pull_request)
    edits = client.edit_times(issue) if may_have_edits else EditTimes(None, {})
    title, body, left_out = issue.title, issue.body, []
    if has_changed and (earlier := _title_at(client, number, cutoff)) is not None:
        title = earlier
        left_out.append("its new title, which was given after the trigger")
    was_seen = trigger and trigger.number == number
    is_other_text = trigger and was_seen and trigger.body_digest != issue.body_digest
    if is_other_text or (edits.body or 0) > cutoff:
        body = ""
        left_out.append("its text, which was edited after the trigger")
    kept, reasons = [], Counter[str]()
    for comment in sorted(_comments(client, issue, edits), key=lambda c: c.created):
        if is_ours(client, comment):
            continue
        if comment.updated > cutoff:
            reasons["written or edited after the trigger"] += 1
        elif not is_heard(comment.author):
            reasons["by people without write access"] += 1
        elif text := without_hidden_text(comment.body):
            kept.append(comment._replace(body=text))
    left_out += [f"{n} comment{'s' * (n > 1)} {why}" for why, n in reasons.items()]
    shown = issue._replace(
        title=without_invisible(title), body=without_hidden_text(body)
    )
    return Discussion(shown, kept, left_out)


def _title_at(client: ForgeClient, number: int, time: float) -> str | None:
    """None if it is the same now."""
    events = client.events(number)
    later = (each for each in events if each.kind == "renamed" and each.at > time)
    return next((each.old_title for each in later), None)


def _comments(client: ForgeClient, issue: Issue, edits: EditTimes) -> Iterator[Comment]:
    yield from client.comments(issue.number)
    for review in client.reviews(issue.number) if issue.is_pull_request else ():
        at = review.submitted
        if review.body:
            edited = max(at, edits.reviews.get(review.id, at))
            yield Comment(
                review.id,
                issue.number,
                review.author,
                review.body,
                review.url,
                at,
                edited,
            )
        # They are dated from when they were drafted, but nobody saw them until now.
        for comment in client.line_comments(issue.number, review):
            yield comment._replace(created=at, updated=max(at, comment.updated))
