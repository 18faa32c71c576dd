"""Prepare the `for` loop of Squadron's rounds."""

from collections.abc import Callable, Sequence

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.conditions import Conditions
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.outcomes import EarlierGates, verdicts_read
from squadron_gen.compiler.emit.scopes import FlowExpressions
from squadron_gen.compiler.model import Const, RoundLimits, RoundTest, StepNode, Text
from squadron_gen.compiler.stops import steps_read, stopping_gates
from squadron_gen.compiler.verdicts import may_judge

_MISSED = {
    "review.pass": "No passing review",
    "review.concerns_or_better": "No review of CONCERNS or better",
    "action.success": "No round without a failure",
}


def rounds_loop(
    step: StepNode,
    rounds: RoundLimits,
    body: Sequence[views.View],
    verdict: Callable[[], str],
    write: FlowExpressions,
) -> views.View:
    """`verdict` gives the code for that of the step which decides, if there is one."""
    most, until, run = rounds.most, rounds.until, write.run
    if not until:
        is_waived = rounds.on_exhaust == "skip"
        return views.RoundsView(
            run, "1" if is_waived else "", _unread(step), body, "", []
        )
    goals = (until, rounds.accept_if)
    tests = [each.condition for each in goals if isinstance(each, RoundTest)]
    read = list(steps_read(tests))
    gates = EarlierGates(stopping_gates(step))
    rejected = gates.test(run, {ref.target for ref in read})
    body = [
        *body,
        *[views.BreakView(rejected)] * bool(rejected),
        *verdicts_read(read, write),
    ]
    is_plain = not (rounds.accept_if or rounds.skip_if_met)
    if is_plain and isinstance(most, int) and isinstance(until, str | RoundTest):
        goal = (
            _MISSED[until] if isinstance(until, str) else f"`{until.text}` did not hold"
        )
        reason = literal(f"{goal} in {most} round{'s' * (most > 1)}.")
        test = _met(until, verdict, write)
        is_on_verdict = isinstance(until, str) and until.startswith("review.")
        unread = {} if is_on_verdict else _unread(step)
        return views.RoundsView(
            run,
            literal(most),
            unread,
            body,
            test,
            [_exhausted(step, rounds, reason, write)],
        )
    given = {
        "max": most,
        "goal": until.text if isinstance(until, RoundTest) else None,
        "until": until,
        "accept_if": rounds.accept_if,
        "skip_if_met": rounds.skip_if_met,
    }
    values = {
        key: Const(value) if isinstance(value, int | str) else value
        for key, value in given.items()
        if value and not isinstance(value, RoundTest)
    }
    options = write.options(values, step.id)
    if isinstance(until, RoundTest):
        met = _met(until, verdict, write)
    else:
        met = f"{run}.is_met({verdict()})"
    if isinstance(rounds.accept_if, RoundTest):
        accepted = f"holds={_met(rounds.accept_if, verdict, write)}"
    else:
        accepted = verdict() if "until" in options or rounds.accept_if else ""
    exhausted = _exhausted(step, rounds, f"{run}.shortfall", write)
    return views.RevisionView(
        run, options.pop("max"), options, body, met, accepted, [exhausted]
    )


def _unread(step: StepNode) -> dict[str, str]:
    """The option for a loop that may hold a review, and whose `until` is no verdict."""
    return {"reads_verdict": literal(False)} if may_judge(step) else {}


def _exhausted(
    step: StepNode, rounds: RoundLimits, reason: str, write: FlowExpressions
) -> views.View:
    choice, from_param = rounds.on_exhaust, isinstance(rounds.on_exhaust, Text)
    code = write.value(choice, step.id) if isinstance(choice, Text) else choice
    return views.ExhaustedView(write.run, literal(step.id), reason, code, from_param)


def _met(
    until: str | RoundTest, verdict: Callable[[], str], write: FlowExpressions
) -> str:
    if isinstance(until, RoundTest):
        return Conditions(write).checked(until.condition)
    if until == "action.success":
        return f"{write.run}.round_succeeded"
    if not (code := verdict()):
        return ""
    names = write.unit.use("Verdict")
    if until == "review.pass":
        return f"{code} is {names}.PASS"
    return f"{code} in ({names}.PASS, {names}.CONCERNS)"
