"""What the actions that talk to a forge share."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, as_text, dig, parse_number, text_at
from squadron_gen.forge.inert_text import with_usable_code
from squadron_gen.forge.settings import Forge, Location
from squadron_gen.lifecycle import git
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.token import find_token
from squadron_gen.runtime.task.project.base import ProjectAction
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.forge import Posted
from squadron_gen.runtime.values.result import SKIPPED, Result, shorten

if TYPE_CHECKING:
    from squadron_gen.forge.client import ForgeClient

# The result of a step whose `pullRequest` step had nothing to propose.
NO_PULL_REQUEST = Result(SKIPPED)


@dataclass(frozen=True, kw_only=True)
class ForgeAction(ProjectAction):
    def forge(self, context: TaskContext) -> Forge:
        return context.step_env.forge or Forge()

    def token(self, context: TaskContext) -> str:
        forge = self.forge(context)
        own = self.env.get(forge.variable, "").strip()
        if token := own or find_token(forge, context):
            return token
        raise UserError(f"this step needs the forge's token; set {forge.variable}")

    def location(self, context: TaskContext) -> Location:
        forge, remote = self.forge(context), None
        if not forge.repository:
            remote = git.query(self.workspace(context), "remote", "get-url", "origin")
        return forge.locate(remote, os.environ)

    def connect(self, context: TaskContext) -> "ForgeClient":
        # Imported here, so that other pipelines do not pay for it.
        from squadron_gen.forge.connecting import connect
        from squadron_gen.forge.rest import Patience

        def sleep(seconds: float) -> None:
            if context.link.stop.wait(seconds):
                raise Interrupted

        patience = Patience(self.patience(context), sleep)
        return connect(self.location(context), self.token(context), patience)

    def patience(self, context: TaskContext) -> float:
        """How long a request may wait for a rate limit to end."""
        return context.seconds_left(self.timeout)


class Proposal(NamedTuple):
    """A pull request as a step left it or read it."""

    number: int
    commit: str
    base: str


def proposal_in(output: Json) -> Proposal | None:
    """From the output of a `pullRequest` or an `issue`. None if the first was skipped."""
    if dig(output, "number") is None:
        return None
    commit, base = text_at(output, "commit"), text_at(output, "base")
    if not (commit and base):
        raise UserError(
            f"{shorten(as_text(output), 200)} is not a pull request; give the result of a"
            ' "pullRequest" step, as in $pr'
        )
    return Proposal(number_from(dig(output, "number")), commit, base)


def number_from(value: Json) -> int:
    number = parse_number(as_text(value).strip().removeprefix("#"))
    if not isinstance(number, int) or number < 1:
        shown = shorten(as_text(value), 200)
        raise UserError(f'"{shown}" is not the number of an issue or a pull request')
    return number


def markdown_to_post(text: str | Posted, context: TaskContext) -> str:
    return context.mask(with_usable_code(to_post(text, context)))


def to_post(text: str | Posted, context: TaskContext) -> str:
    mask = context.mask
    filled = text.for_forge(mask) if isinstance(text, Posted) else mask(text)
    # Databases refuse these, and a command's output may hold them.
    return filled.replace("\0", "").encode(errors="replace").decode().strip()
