"""Write the statements of Squadron's steps: their actions, checkpoints and rounds."""

import re

from squadron_gen.compiler import model
from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.rendering import render
from squadron_gen.compiler.emit.tasks import task_call
from squadron_gen.compiler.model import (
    Chore,
    Chores,
    Const,
    Pipeline,
    Repeat,
    Rounds,
    Step,
    Text,
)

_GIT_COMMIT = re.compile(r"\bgit\b[^\n;&|]{0,200}\bcommit\b")
_MISSED = {
    "review.pass": "No passing review",
    "review.concerns_or_better": "No review of CONCERNS or better",
    "action.success": "No round without a failure",
}


def actions(step: Step, chores: Chores, write: Expressions) -> str:
    """The body of a group. Nothing is committed before its checkpoint is passed."""
    calls = [task_call(step, write, {}, chore) for chore in chores.chores]
    if chores.checkpoint:
        at = sum(chore.kind not in ("commit", "merge") for chore in chores.chores)
        when = write.setting(chores.checkpoint, step.id)
        calls.insert(at, render("checkpoint", id=literal(step.id), when=when))
    return "\n".join(calls)


def rounds_loop(step: Step, rounds: Rounds, body: str, write: Expressions) -> str:
    most, until = rounds.most, rounds.until
    if not until:
        return render("rounds", most="1", body=body, test="", exhausted="")
    is_plain = not (rounds.accept_if or rounds.skip_if_met)
    if not (is_plain and isinstance(most, int) and isinstance(until, str)):
        return _revision(step, rounds, body, write)
    reason = literal(f"{_MISSED[until]} in {most} round{'s' * (most > 1)}.")
    test, exhausted = _met(rounds, write), _exhausted(step, rounds, reason, write)
    return render(
        "rounds", most=literal(most), body=body, test=test, exhausted=exhausted
    )


def _revision(step: Step, rounds: Rounds, body: str, write: Expressions) -> str:
    """A loop that may settle for less, or whose limits only the run knows."""
    given = {
        "max": rounds.most,
        "until": rounds.until,
        "accept_if": rounds.accept_if,
        "skip_if_met": rounds.skip_if_met,
    }
    values = {
        k: Const(v) if isinstance(v, int | str) else v for k, v in given.items() if v
    }
    options = write.options(values, step.id)
    return render(
        "revision",
        arguments=[options.pop("max"), *keywords(options)],
        body=body,
        verdict=f"run[{literal(rounds.decider)}].verdict" if rounds.decider else "",
        exhausted=_exhausted(step, rounds, "run.shortfall", write),
    )


def repeat_body(step: Step, repeat: Repeat, steps: str, write: Expressions) -> str:
    if repeat.commits:
        commit = Chore("commit_round", (Const(step.id),), {})
        call = task_call(step, write, {}, commit)
        if isinstance(repeat.commits, Text):
            arms = [(f"if {write.value(repeat.commits, step.id)}", call)]
            call = "\n" + render("arms", arms=arms).rstrip()
        steps += "\n" + call
    rounds = rounds_loop(step, repeat.rounds, steps, write)
    if not repeat.resolve:
        return rounds
    call = task_call(step, write, {"on_error": literal("fail")}, repeat.resolve)
    return render("resolve", rounds=rounds.rstrip(), call=call)


def _exhausted(step: Step, rounds: Rounds, reason: str, write: Expressions) -> str:
    ask = f"run.checkpoint({literal(step.id)}, {reason})"
    if isinstance(rounds.on_exhaust, Text):
        chosen = write.value(rounds.on_exhaust, step.id)
        give_up = f'run.give_up({reason}, skip={chosen} == "skip")'
        arms = [(f'if {chosen} == "checkpoint"', ask), ("else", give_up)]
        return render("arms", arms=arms).rstrip()
    return {
        "checkpoint": ask,
        "skip": f"run.give_up({reason}, skip=True)",
        "fail": f"run.give_up({reason})",
    }[rounds.on_exhaust]


def _met(rounds: Rounds, write: Expressions) -> str:
    if rounds.until == "action.success":
        return "run.round_succeeded"
    if not rounds.decider:
        return ""
    verdict = f"run[{literal(rounds.decider)}].verdict"
    names = write.unit.use("Verdict")
    if rounds.until == "review.pass":
        return f"{verdict} is {names}.PASS"
    return f"{verdict} in ({names}.PASS, {names}.CONCERNS)"


def choice_checks(write: Expressions) -> str:
    """What a pipeline's function does first, if params fill fields with fixed values."""
    checks: dict[str, None] = {}
    for step in model.walk(write.pipeline.steps):
        for text, only in step.choices:
            arguments = [
                literal(text.choice),
                write.value(text._replace(choice=""), step.id),
            ]
            arguments += [f"only={literal(list(only))}"] if only else []
            checks[f"run.check_choice({', '.join(arguments)})\n"] = None
    return "".join(checks) + "\n" * bool(checks)


def may_commit(step: Step) -> bool:
    if isinstance(step.action, model.Shell):
        texts = (part for part in step.action.parts if isinstance(part, str))
        return bool(_GIT_COMMIT.search(" ".join(texts)))
    kinds = {chore.kind for chore in model.chores_of(step.action)}
    return bool(kinds & {"commit", "enter", "merge"})


def opening(pipeline: Pipeline) -> str:
    """What a flow does before its first step, if it reviews or commits."""
    members = model.family(pipeline)
    steps = [step for each in members for step in model.walk(each.steps)]
    kinds = {chore.kind for step in steps for chore in model.chores_of(step.action)}
    if _enters_at_once(pipeline):
        return "run.mark_repository(commits=True, enters_branch=True)\n\n"
    if "commit" in kinds:
        return "run.mark_repository(commits=True)\n\n"
    return "run.mark_repository()\n\n" if "review" in kinds else ""


def _enters_at_once(pipeline: Pipeline) -> bool:
    """Whether it enters a slice's branch, with no command before that could tidy up."""
    for step in model.walk(pipeline.steps):
        if (
            step.cwd
            or step.when
            or isinstance(step.action, model.Shell | model.Call | model.Branch)
        ):
            return False
        if any(chore.kind == "enter" for chore in model.chores_of(step.action)):
            return True
    return False
