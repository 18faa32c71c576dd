"""Start an agent's step from a person's help, in place of starting it again."""

from dataclasses import replace
from itertools import takewhile

from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.values import ABSENT, Json, JsonMap, json_or_text, map_at
from squadron_gen.runtime.journal.help import (
    CONVERSATION,
    Help,
    agents_failure,
    helps_for,
)
from squadron_gen.runtime.journal.records import StepRecord, with_message
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.session.steered_steps import agents_sources, why_not_continued
from squadron_gen.runtime.steps.help_approval import refusal_of_help
from squadron_gen.runtime.task.by_hand import WorkByHand, writes_of
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.retries import STOPS_RUN
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.result import Result

# In the notes of a step that has failed at a no to its help.
HELP_REFUSED = "help_refused"


def new_help(scope: Scope, address: str, action: Action) -> Help | None:
    """That which a person has given since the step last failed."""
    journal = scope.session.journal
    given = next(iter(helps_for(journal, address)), None)
    if not (given and given.generation + 1 == journal.generation(address)):
        return None
    failure = agents_failure(journal, address)
    return given if failure and failure["type"] == action.kind else None


def helped_progress(
    scope: Scope, address: str, given: Help, step_env: StepEnvironment
) -> Json:
    """The progress for the step to begin with."""
    failure = agents_failure(scope.session.journal, address)
    assert failure
    if given.message:
        if why := why_not_continued(step_env, address, failure.get("sources", ())):
            scope.session.warn(why)
            return None
        conversation = map_at(failure["result"].get("notes"), CONVERSATION)
        return with_message(conversation, given.message) if conversation else None
    edited = None
    if given.patch is None:
        # What an agent wrote out of bounds, and was left for a person to undo, counts too.
        has_breach = STOPS_RUN in failure["result"].get("notes", {})
        changes = scope.session.changes
        edited = changes.edited_by_hand(step_env, failure, with_agents=has_breach)
    shared = given.shared_with or []
    return WorkByHand(given.by, given.output, edited, given.patch, shared).as_progress()


def fields_for_help(
    address: str,
    action: Action,
    step_env: StepEnvironment,
    result: Result,
    progress: Json,
) -> JsonMap:
    """For a step's record: who finished it, and what `resume` needs to help it."""
    fields: JsonMap = {}
    if work := WorkByHand.in_progress(progress):
        fields["by_hand"] = {"by": work.by}
        fields["lacks_output"] = result.completed and result.output is ABSENT
    if HELP_REFUSED in result.notes:
        fields["help_refused"] = True
    if CONVERSATION in result.notes:
        fields["can_continue"] = True
        if sources := agents_sources(step_env, address):
            fields["sources"] = sources
    if result.failed and action.kind.has(Trait.WORKS):
        fields["writes"] = writes_of(action, step_env)
    return fields


def for_later_steps(scope: Scope, record: StepRecord, result: Result) -> Result:
    """A step that was finished by hand with no output may have been given one since."""
    if CONVERSATION in result.notes:
        notes = dict(result.notes)
        del notes[CONVERSATION]
        return replace(result, notes=notes)
    if (
        record.get("lacks_output")
        and (text := _later_output(scope, record)) is not None
    ):
        return replace(result, output=json_or_text(text), stdout=text)
    return result


def _later_output(scope: Scope, record: StepRecord) -> str | None:
    """The last that was given, and not rejected."""
    step = record["address"]
    every = helps_for(scope.session.journal, step)
    # The question is no new step of the containers that have finished around it.
    outside = Scope(scope.session, scope.path, scope.step_env, None, scope)
    for given in takewhile(lambda each: each.output is not None, every):
        if not (refusal := refusal_of_help(outside, record["id"], step, given)):
            return given.output
        scope.session.warn_once(refusal)
    return None
