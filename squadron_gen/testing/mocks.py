"""Turn a mock, or the lack of one, into a step's result; and a result into its mock."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Literal

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.values import ABSENT, Json, JsonMap, as_map, as_text, plain
from squadron_gen.compiler.model import (
    Ask,
    GateNode,
    SingleTask,
    StepNode,
    has_checkpoint,
    subtasks_of,
)
from squadron_gen.lifecycle.records import Finding, Review, numbered
from squadron_gen.lifecycle.reviews.verdicts import Verdict, most_severe
from squadron_gen.lifecycle.templates import review_template, with_floors
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.project.base import judged
from squadron_gen.runtime.task.project.bookkeeping import (
    CommitWork,
    DrawModels,
    ListItems,
    ReportItems,
)
from squadron_gen.runtime.task.project.review import FindingsAddressed, ReviewAction
from squadron_gen.runtime.task.project.summary import Summarise
from squadron_gen.runtime.task.shell import Wait, end_of, printed
from squadron_gen.runtime.values.result import COMPLETED, FAILED, SKIPPED, Result
from squadron_gen.syntax.document import Item
from squadron_gen.testing import forge_mocks

GATES = "gates"

_IMPLIED = {"concern": Verdict.CONCERNS, "fail": Verdict.FAIL}
_SLICE = {
    "index": "101",
    "name": "Example",
    "title": "Example",
    "status": "not_started",
}


def groups_of(step: StepNode) -> set[str]:
    """Where in a test the mocks of this step stand."""
    action = step.action
    kinds = [subtask.kind for subtask in subtasks_of(action)]
    kinds += [ActionKind(step.kind)] if isinstance(action, SingleTask) else []
    asks = isinstance(action, GateNode) or has_checkpoint(step)
    asks |= isinstance(action, Ask) and bool(action.tools)
    return {kind.mock_group for kind in kinds if kind.mock_group} | (
        {GATES} if asks else set()
    )


def result_of(
    action: Action, context: TaskContext, given: Mapping[str, str], mock: Item | None
) -> Result:
    if isinstance(action, Wait) and mock is None:
        return action.perform(context)
    if action.kind.has(Trait.FORGE):
        return _on_forge(action, mock)
    if action.kind.mock_group == "run":
        sandboxed = Result(COMPLETED, {**given, "sandbox": True}, exit_code=0)
        return sandboxed if mock is None else _command(mock)
    if mock is not None and _fails(mock):
        return Result(FAILED, error=mock["error"].text or "The step failed")
    if isinstance(action, ReviewAction | FindingsAddressed):
        return _review(action, context, mock)
    has_output = mock is not None and "output" in mock.entries()
    output = mock["output"].data() if mock and has_output else _usual_output(action)
    schema = action.schema if has_output and isinstance(action, Question) else None
    checker = Draft202012Validator(as_map(schema))
    if schema and (fault := best_match(checker.iter_errors(output))):
        error = f"the mocked reply does not fit the schema: {fault.message}"
        return Result(FAILED, error=error)
    notes: JsonMap = {}
    if isinstance(action, Summarise):
        notes = {"text": as_text(output)}
        notes |= {"seeds": [as_text(output)]} if "rotate" in action.emit else {}
    elif action.kind.has(Trait.WORKS) and action.kind.has(Trait.CONVERSES):
        notes = {"seeds": []}
    if action.kind is ActionKind.PYTHON:
        return Result(COMPLETED, output, mock["stdout"].text if mock else "", "", 0)
    if not isinstance(action, Question):
        return Result(COMPLETED, output, notes=notes)
    reply = mock["stdout"].text if mock and mock["stdout"] else as_text(output)
    return Result(COMPLETED, output, reply, notes=notes)


def _on_forge(action: Action, mock: Item | None) -> Result:
    """The fields that a mock leaves out have their usual values."""
    usual = forge_mocks.usual_result(action)
    if mock is None or usual.status == SKIPPED:
        return usual
    if mock["status"].text == SKIPPED:
        return forge_mocks.skipped(action)
    output = mock["output"].data(usual.output)
    if isinstance(usual.output, dict):
        output = usual.output | as_map(output)
    result = replace(usual, output=output)
    if action.kind is ActionKind.CHECKS:
        result = replace(result, stdout=mock["stdout"].text)
    if not _fails(mock):
        return result
    return replace(result, status=FAILED, error=mock["error"].text or "The step failed")


def _usual_output(action: Action) -> Json:
    match action:
        case DrawModels(count=count):
            return [f"model-{number}" for number in range(1, count + 1)]
        case CommitWork(message=message):
            return {"committed": False, "message": message}
        case ReportItems(items=items):
            return {"items": items}
        case ListItems(name="glob"):
            return ["example.txt"]
        case Summarise():
            return "A mocked summary."
    return [_SLICE] if action.kind is ActionKind.SOURCE else {"mocked": True}


def _fails(mock: Item) -> bool:
    if status := mock["status"].text:
        return status in ("failed", "error")
    return bool(mock["exitCode"].scalar(0) or mock["error"])


def _command(mock: Item) -> Result:
    output = mock["output"].data() if "output" in mock.entries() else ABSENT
    stdout = mock["stdout"].text if mock["stdout"] else as_text(output)
    stderr, code = mock["stderr"].text, mock["exitCode"].scalar(0)
    result = Result(COMPLETED, output, stdout, stderr, code)
    if mock["rawStdout"]:
        result = replace(
            printed(mock["rawStdout"].text, stderr), output=output, exit_code=code
        )
    if not _fails(mock):
        return result
    cause = stderr or end_of(str(result.stdout))
    error = mock["error"].text or f"Command failed (exit {code or 1}): {cause}"
    return replace(
        result, status=FAILED, output=ABSENT, exit_code=code or 1, error=error
    )


def _review(
    action: ReviewAction | FindingsAddressed, context: TaskContext, mock: Item | None
) -> Result:
    if isinstance(action, ReviewAction):
        floors = review_template(
            context.step_env.folder(action.cwd), action.template
        ).thresholds
        floors = floors and with_floors(floors, action.judge or {})
        review = Review(
            template=action.template,
            verdict=floors.verdict(100) if floors else Verdict.PASS,
            score=100 if floors else None,
            thresholds=floors,
        )
    else:
        review = action.fresh or Review(template="", verdict=Verdict.UNKNOWN)
    review = _as_mocked(review, mock) if mock else review
    return judged(review.verdict, review)


def _as_mocked(review: Review, mock: Item) -> Review:
    usual: Literal["concern"] = "concern"
    findings = numbered(
        Finding(
            id="",
            severity=item["severity"].scalar(usual),
            **{k: v.text for k, v in item.entries().items() if v and k != "severity"},
        )
        for item in mock["findings"].items()
    )
    score, verdict = (
        mock["score"].scalar(0.0) if mock["score"] else None
    ), review.verdict
    if mock["verdict"]:
        verdict = Verdict(mock["verdict"].text)
    elif score is not None and review.thresholds:
        verdict = review.thresholds.verdict(score)
    elif findings:
        verdict = most_severe(_IMPLIED.get(f.severity, Verdict.PASS) for f in findings)
    elif score is not None:
        # As in a real run: only a judge has floors to hold a score to.
        verdict = Verdict.UNKNOWN
    elif review.score is not None:
        score = review.score
    summary = mock["summary"].text
    return replace(
        review, verdict=verdict, score=score, findings=findings, summary=summary
    )


def mock_of(kind: ActionKind, result: Result) -> Json:
    """The mock that gives this result."""
    mock: JsonMap = {}
    if result.status == FAILED:
        mock = {"status": FAILED, "error": result.error}
    elif result.status == SKIPPED and kind.mock_group == "forge":
        return {"status": SKIPPED}
    if kind.mock_group == "run":
        is_implied = any(result.margins) or result.stdout == as_text(result.output)
        mock |= {
            "rawStdout": result.raw_stdout if any(result.margins) else ABSENT,
            "stdout": ABSENT if is_implied else result.stdout,
            "stderr": result.stderr or ABSENT,
            "exitCode": result.exit_code or ABSENT,
        }
    elif result.stdout not in (ABSENT, as_text(result.output)):
        mock["stdout"] = result.stdout
    if mock.get("status") or not result.verdict:
        return plain({"output": result.output, **mock})
    found: JsonMap = {"verdict": result.verdict.value}
    if review := result.review:
        findings = [{**asdict(each), "id": ABSENT} for each in review.findings]
        found["score"] = ABSENT if review.score is None else review.score
        found |= {"summary": review.summary or ABSENT, "findings": findings or ABSENT}
    return plain(found)
