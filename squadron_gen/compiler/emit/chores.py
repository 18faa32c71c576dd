"""Write the statements of Squadron's steps: their actions, checkpoints and rounds."""

from squadron_gen.compiler import model
from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.rendering import render
from squadron_gen.compiler.emit.tasks import write_task
from squadron_gen.compiler.model import Chore, Chores, Pipeline, Rounds, Step

_MISSED = {
    "review.pass": "No passing review",
    "review.concerns_or_better": "No review of CONCERNS or better",
    "action.success": "No round without a failure",
}


def chore_call(
    step: Step, chore: Chore, write: Expressions, options: dict[str, str]
) -> str:
    if step.ask_before_rerun:
        options = options | {"rerun": literal("ask")}
    arguments = write_task(step, write, chore)
    return render("step", options=keywords(options), arguments=arguments)


def actions(step: Step, chores: Chores, write: Expressions) -> str:
    """The body of a group. Nothing is committed before its checkpoint is passed."""
    calls = [chore_call(step, chore, write, {}) for chore in chores.chores]
    if chores.checkpoint:
        at = sum(chore.kind != "commit" for chore in chores.chores)
        when = literal(chores.checkpoint)
        calls.insert(at, render("checkpoint", id=literal(step.id), when=when))
    return "\n".join(calls)


def rounds_loop(step: Step, rounds: Rounds, body: str, write: Expressions) -> str:
    most = literal(rounds.most)
    if not rounds.until:
        return render("rounds", most=most, body=body, test="", exhausted="")
    plural = "s" * (rounds.most > 1)
    reason = literal(f"{_MISSED[rounds.until]} in {rounds.most} round{plural}.")
    exhausted = {
        "checkpoint": f"run.checkpoint({literal(step.id)}, {reason})",
        "skip": f"run.give_up({reason}, skip=True)",
        "fail": f"run.give_up({reason})",
    }[rounds.on_exhaust]
    test = _met(rounds, write)
    return render("rounds", most=most, body=body, test=test, exhausted=exhausted)


def _met(rounds: Rounds, write: Expressions) -> str:
    if rounds.until == "action.success":
        return "run.round_succeeded"
    if not rounds.decider:
        return ""
    verdict, names = f"run[{literal(rounds.decider)}].verdict", write.unit.use(
        "Verdict"
    )
    if rounds.until == "review.pass":
        return f"{verdict} is {names}.PASS"
    return f"{verdict} in ({names}.PASS, {names}.CONCERNS)"


def opening(pipeline: Pipeline) -> str:
    """What a flow does before its first step, if it reviews or commits."""
    members = model.family(pipeline)
    steps = [step for each in members for step in model.walk(each.steps)]
    kinds = {chore.kind for step in steps for chore in model.chores_of(step.action)}
    if "commit" in kinds:
        return "run.mark_repository(commits=True)\n\n"
    return "run.mark_repository()\n\n" if "review" in kinds else ""
