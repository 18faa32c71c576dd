"""The `wait` for the checks of a pull request's commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import Json, JsonMap
from squadron_gen.forge.logs import end_of_log
from squadron_gen.forge.values import Check, overall_state
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import (
    NO_PULL_REQUEST,
    ForgeAction,
    proposal_in,
)
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

if TYPE_CHECKING:
    from squadron_gen.forge.client import ForgeClient

# In the notes of a look that came too early. It holds the time before which the forge
# must not be asked again, or 0.
TOO_EARLY = "too_early"
# Of all the failed checks together, as a matrix of jobs may fail as one.
_MOST_LOGS = 5
_PATIENCE_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class WaitForChecks(ForgeAction):
    """`timeout` is for the whole wait. Carried out alone, it looks once."""

    kind = ActionKind.CHECKS

    pull_request: Json
    every: Json = None

    def options(self) -> dict[str, Option]:
        return {"pullRequest": self.pull_request}

    def patience(self, context: TaskContext) -> float:
        """The flow waits for a longer rate limit, since it can give up its worker."""
        return _PATIENCE_SECONDS

    def perform(self, context: TaskContext) -> Result:
        from squadron_gen.forge.rest import Unavailable
        from squadron_gen.runtime.task.forge.status_comment import show_progress

        if not (proposal := proposal_in(self.pull_request)):
            return NO_PULL_REQUEST
        number, commit, _ = proposal
        with self.connect(context) as client:
            if result := context.last_poll:
                headline = (
                    "Checks passed" if result.completed else "Checks did not pass"
                )
                show_progress(client, context, number, commit, headline)
                return result
            try:
                return _look(client, context, commit)
            except Unavailable as error:
                notes: JsonMap = {TOO_EARLY: error.until or 0}
                return Result(FAILED, stdout="", error=str(error), notes=notes)


def _look(client: "ForgeClient", context: TaskContext, commit: str) -> Result:
    checks = client.checks(commit)
    listed: list[Json] = [
        {"name": each.name, "state": each.state, "url": each.url} for each in checks
    ]
    failed = [each for each in checks if each.state == "failed"]
    names: list[Json] = [each.name for each in failed]
    output: JsonMap = {"commit": commit, "checks": listed, "failed": names}
    result = Result(COMPLETED, output, stdout="")
    match overall_state(checks):
        case "pending":
            error = _why_pending(checks, commit)
            return replace(result, status=FAILED, error=error, notes={TOO_EARLY: 0})
        case "failed":
            reports = [
                _report(client, context, each, commit, with_log=position < _MOST_LOGS)
                for position, each in enumerate(failed)
            ]
            error = f"Checks failed on {commit[:12]}: {_names(failed)}"
            stdout = "\n\n".join(reports)
            return replace(result, status=FAILED, stdout=stdout, error=error)
    return result


def _why_pending(checks: Sequence[Check], commit: str) -> str:
    running = [each for each in checks if each.state == "pending"]
    failed = [each for each in checks if each.state == "failed"]
    if not running:
        return f"No check has run on {commit[:12]}"
    also = f". Failed: {_names(failed)}" if failed else ""
    return f"Not finished on {commit[:12]}: {_names(running)}{also}"


def _names(checks: Sequence[Check]) -> str:
    return ", ".join(each.name for each in checks)


def _report(
    client: "ForgeClient",
    context: TaskContext,
    check: Check,
    commit: str,
    *,
    with_log: bool,
) -> str:
    from squadron_gen.forge.rest import ForgeError

    try:
        log = client.log_of(check, commit) if with_log else ""
    except ForgeError as error:
        log = f"Its log cannot be read: {error}"
    # Masked first, or the cut could leave a part of a secret.
    ends = (end_of_log(context.mask(text)) for text in (check.summary, log))
    return "\n".join(filter(None, [f'The check "{check.name}" failed.', *ends]))
