"""The one comment on a pull request that shows how its run stands."""

import re
from collections.abc import Sequence

from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.inert_text import inert
from squadron_gen.forge.marks import find_comment, marked, put_comment
from squadron_gen.forge.rest import ForgeError
from squadron_gen.forge.values import Check
from squadron_gen.lifecycle.markdown import one_line
from squadron_gen.runtime.task.context import TaskContext

_KEY = "status"
# Later runs read it, so it is stored data.
_PUSHED = re.compile(rf"{re.escape(marked(_KEY, ''))}\s+<!-- pushed (\w+) -->")
_MARKUP = re.compile(r"[\\`*_\[\]<>|]")


def pushed_commit(client: ForgeClient, number: int) -> str | None:
    """The commit that a run last pushed to this pull request."""
    comment = find_comment(client, number, _KEY)
    found = comment and _PUSHED.match(comment.body)
    return found[1] if found else None


def show_push(
    client: ForgeClient, context: TaskContext, number: int, commit: str
) -> None:
    put_comment(client, number, _KEY, _text(context, commit, "Pushed", ()))


def show_progress(
    client: ForgeClient, context: TaskContext, number: int, commit: str, headline: str
) -> None:
    """Only if the comment is about this commit. A failure here fails no step."""
    try:
        if pushed_commit(client, number) == commit:
            text = _text(context, commit, headline, client.checks(commit))
            put_comment(client, number, _KEY, text)
    except ForgeError as error:
        context.warn(f"the pull request's status comment is not up to date: {error}")


def _text(
    context: TaskContext, commit: str, headline: str, checks: Sequence[Check]
) -> str:
    notes, usage = context.notes, context.link.ledger.total
    rows = [*notes.forge.verdicts, *((each.name, "CI", each.state) for each in checks)]
    table = ["| Step | Kind | Result |", "|---|---|---|"] if rows else []
    table += [f"| {' | '.join(map(_cell, row))} |" for row in rows]
    cost = f"${usage.cost_usd:.2f}"
    if usage.unpriced:
        cost += f", not counting {_cell(', '.join(usage.unpriced))}"
    run = f"run `{notes.run_id}`"
    if notes.forge.run_url:
        run = f"[{run}]({notes.forge.run_url})"
    paragraphs = [
        f"<!-- pushed {commit} -->",
        f"**{headline}:** {commit}",
        "\n".join(table),
        f"Cost so far: {cost}. From {_cell(notes.pipeline)}, {run}.",
    ]
    return context.mask("\n\n".join(filter(None, paragraphs)))


def _cell(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", inert(one_line(text)))
