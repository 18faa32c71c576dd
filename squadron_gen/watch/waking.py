"""Tell when a suspended run has something to look at. Whether it counts is for the run."""

from collections.abc import Iterator

from squadron_gen.forge.marks import is_ours
from squadron_gen.watch.items import Item, Items
from squadron_gen.watch.run_notes import Wait

_ANSWER = "/squadron"
_MOST_OLD_NEWS = 20


def news_at_gate(item: Item, wait: Wait) -> Iterator[str]:
    """Each piece is worded in the same way until there is a newer one of its kind."""
    name = f"#{item.number}"
    if wait.commit:
        if item.pull.state != "open":
            yield f"{name} is {item.pull.state}"
        if item.pull.commit != wait.commit:
            yield f"{name} has the head {item.pull.commit[:12]}"
        for review in item.reviews[-1:]:
            yield f"{name} has review {review.id}"
    answers = [
        each
        for each in item.comments
        if _ANSWER in each.body.casefold() and not is_ours(item.client, each)
    ]
    for comment in answers[-1:]:
        yield f"{name} has comment {comment.id}"


def news_of_checks(items: Items, wait: Wait) -> Iterator[str]:
    if (state := items.state_of_checks(wait.commit)) != "pending":
        yield f'the checks of "{wait.step}" have {state} on {wait.commit[:12]}'


def remembered(told: list[str], news: list[str]) -> list[str]:
    older = [each for each in told if each not in news]
    return [*older[-_MOST_OLD_NEWS:], *news]
