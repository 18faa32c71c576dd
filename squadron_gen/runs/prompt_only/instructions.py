"""Put an action into the JSON that tells a caller what to do."""

import json
import shlex
from dataclasses import dataclass, replace

from squadron_gen.agents.models import routing
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import as_text
from squadron_gen.lifecycle import summaries
from squadron_gen.lifecycle.documents import slices
from squadron_gen.lifecycle.phases import PreparedPhase
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.project.bookkeeping import CommitWork, Devlog
from squadron_gen.runtime.task.project.dispatch import Dispatch, Phase, Revision
from squadron_gen.runtime.task.project.review import ReviewAction
from squadron_gen.runtime.task.project.summary import Compact, Restore, Summarise
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.values.result import Result

_WHEN = {
    "always": "Whatever the verdict",
    "on-concerns": "If the latest verdict is CONCERNS, FAIL or UNKNOWN",
    "on-fail": "If the latest verdict is FAIL or UNKNOWN",
    "unticked": "If the slice has tasks that are not ticked, or has none",
}
_PERFORM = "squadron _perform {}"
_LIMITS = {
    "none": "\n\nAnswer without using any tool.",
    "read-only": "\n\nChange no file, and run no command.",
    "edit": "\n\nYou may edit files. Run no command.",
    "sandboxed": "\n\nRun commands only in the sandbox.",
    "full": "",
}


@dataclass(frozen=True)
class Instruction:
    action_type: str
    instruction: str
    command: str | None = None
    model: str | None = None
    model_switch: str | None = None
    template: str | None = None
    trigger: str | None = None
    resolved_instructions: str | None = None
    emit: list[str] | None = None


def of_checkpoint(trigger: str, prompt: str = "") -> Instruction:
    text = (
        f"{prompt}\n{_WHEN[trigger]}, show the user the findings and ask whether to"
        " continue, continue with instructions, or stop. Add their answer to --step-done:"
        " --approve yes, with --instructions TEXT if they gave any, or --approve no. If"
        " they stop, leave out the actions after this one."
    )
    return Instruction("checkpoint", text.strip(), trigger=trigger)


def of_gate(result: Result) -> Instruction:
    findings = result.review.findings if result.review else ()
    lines = [f"The gate has decided: its verdict is {result.verdict}."]
    return Instruction("gate", "\n".join(lines + [each.headline for each in findings]))


def of_phase(
    phase: Phase, prepared: PreparedPhase, context: TaskContext, run_id: str
) -> list[Instruction]:
    if prepared.kept:
        return [Instruction("cf-op", "Nothing to do: the existing work is kept.")]
    has_cf = slices.uses_cf(phase.workspace(context))
    done = "Done already: the dispatch below holds the whole prompt of the phase."
    steps = (
        ["set", "phase", str(phase.phase)],
        ["set", "slice", phase.slice],
        ["build"],
    )
    commands = [shlex.join(["cf", *words]) if has_cf else None for words in steps]
    dispatch = of_action(phase.dispatch(prepared), context, run_id)
    return [*(Instruction("cf-op", done, command) for command in commands), dispatch]


def of_action(action: Action, context: TaskContext, run_id: str) -> Instruction:
    match action:
        case Question():
            text = (
                action.message(context) if isinstance(action, Dispatch) else action.task
            )
            if action.schema is not None:
                text += f"\n\nAnswer in JSON that fits:\n{json.dumps(action.schema)}"
            text += _LIMITS[
                action.permissions or context.step_env.permissions or "edit"
            ]
            # Only an agent that we call can give later steps a reply to read.
            is_ours = action.kind is ActionKind.SPAWN or action.schema is not None
            is_ours |= isinstance(action, Revision) and action.finishes_itself
            # Nor could a caller be held to any of these.
            is_ours |= bool(action.system or action.max_turns or action.tools)
            is_ours |= action.granted(context) == "sandboxed"
            is_ours |= bool(context.step_env.writes_with(action.writes, None))
            if is_ours:
                return Instruction("dispatch", text, _PERFORM.format(run_id))
            return _with_model(
                Instruction("dispatch", text), action.model, context, run_id
            )
        case ReviewAction():
            alias = _alias(action.model, context)
            subject = as_text(action.inputs.get("slice"))
            words = ["squadron", "review", action.template, *filter(None, [subject])]
            words += ["--model", alias] if alias else []
            review = Instruction(
                "review",
                "Run the command. It prints the verdict, and keeps the findings for"
                " the steps that follow.",
                template=action.template,
            )
            review = _with_model(review, action.model, context, run_id)
            command = shlex.join([*words, "--run", run_id])
            return replace(review, command=command, model_switch=None)
        case CommitWork():
            # A commit by the caller would not be checked for keys.
            text = "Do not commit: --step-done does. The command shows the changes."
            return Instruction("commit", text, "git status --short")
        case Summarise():
            wanted = summaries.summary_instructions(
                action.workspace(context), action.template, action.values(context)
            )
            targets = [
                f"file:{to['file']}" if isinstance(to, dict) else as_text(to)
                for to in action.emit
            ]
            summary = Instruction(
                "summary",
                "Summarise the work so far as resolved_instructions says, and send the"
                " summary to each of emit.",
                template=action.template,
                resolved_instructions=wanted,
                emit=targets,
            )
            return _with_model(summary, action.model, context, run_id)
        case Restore():
            text = "Take up the latest summary again, as background for what follows."
            return Instruction("summary", text)
        case Compact():
            trigger = summaries.compact_command(action.instructions)
            return Instruction("compact", "Compact the conversation.", trigger=trigger)
        case Devlog():
            text = "Nothing to do: --step-done writes the entry."
            return Instruction("devlog", text)
    if action.kind.has(Trait.CHECKS_BRANCH):
        kind = "squash" if action.kind is ActionKind.SQUASH else "branch"
        return Instruction(
            kind, f"Nothing to do: --step-done does this ({action.kind})."
        )
    what = "runs this step's command" if isinstance(action, Command) else "does this"
    return Instruction(action.kind, f"Nothing to do: --step-done {what}.")


def _alias(model: str | None, context: TaskContext) -> str:
    step_env = context.step_env
    usual = step_env.model or as_text(get_setting("model.default", step_env.folder()))
    return step_env.model_override or model or usual


def _with_model(
    instruction: Instruction, model: str | None, context: TaskContext, run_id: str
) -> Instruction:
    """The caller switches to a Claude model. For any other, a command does the work."""
    folder, command = context.step_env.folder(), _PERFORM.format(run_id)
    # What a caller spends cannot be counted against the budget of a step.
    if any(cap.address for cap in context.step_env.caps):
        return replace(instruction, command=command)
    if not (alias := _alias(model, context)):
        return instruction
    route, *others = routing.possible_routes(alias, context.variables, folder)
    if others:
        return replace(instruction, command=command)
    if route.profile == "sdk":
        return replace(instruction, model=route.model, model_switch=f"/model {alias}")
    return replace(instruction, model=route.model, command=command)
