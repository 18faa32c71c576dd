"""Compare what a test's run did with what the test expects."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from squadron_gen.common.values import ABSENT, Json, compact_json, dig, plain
from squadron_gen.runtime.values.result import COMPLETED, Result, shorten
from squadron_gen.syntax.diagnostics import Span
from squadron_gen.syntax.document import Item
from squadron_gen.testing.case_runner import CaseRunner, StepCall
from squadron_gen.testing.cases import one_or_many
from squadron_gen.testing.scripted_calls import ToolUse

_SHOWN_CHARACTERS = 2000


class Mismatch(NamedTuple):
    subject: str
    expected: str
    actual: str
    span: Span

    def render(self) -> str:
        place = f" ({self.span.source.path}:{self.span.line})"
        return (
            f"{self.subject}{place if self.span.source.path.suffix else ''}\n"
            f"  expected: {shorten(self.expected, _SHOWN_CHARACTERS)}\n"
            f"  actual:   {shorten(self.actual, _SHOWN_CHARACTERS)}"
        )


def mismatches(session: CaseRunner, expected: Item) -> Iterator[Mismatch]:
    outcome = session.outcome
    assert outcome
    whole = Result(outcome.status, outcome.output, error=outcome.error or ABSENT)
    yield from _compare("the run", StepCall("", {}, whole), expected)
    for key, entry in expected["steps"].entries().items():
        for item in one_or_many(entry):
            yield from _of_step(session, key, item)


def asserts_ending(expected: Item) -> bool:
    """Only a run that has failed has an error, so `errorContains` says as much."""
    return bool(expected["status"] or expected["errorContains"])


def unasserted_ending(session: CaseRunner, expected: Item) -> Iterator[Mismatch]:
    """A test that does not say how its run ends expects it to complete."""
    outcome = session.outcome
    if outcome.status != COMPLETED and not asserts_ending(expected):
        wanted = f'{COMPLETED}, since the test asserts no other "status"'
        why = f" ({outcome.error})" if outcome.error else ""
        yield Mismatch("the run: status", wanted, outcome.status + why, expected.span)


def _of_step(session: CaseRunner, key: str, item: Item) -> Iterator[Mismatch]:
    subject, calls = f'step "{key}"', session.calls(key)
    if item["runs"] and item["runs"].data() != len(calls):
        span = item["runs"].span
        yield Mismatch(f"{subject}: runs", item["runs"].text, str(len(calls)), span)
    if list(item.entries()) == ["runs"]:
        return
    if number := item["round"].scalar(0):
        subject += f", round {number}"
        call = calls[number - 1] if number <= len(calls) else None
    else:
        call = _latest(session, key, calls)
    if call:
        yield from _compare(subject, call, item)
    else:
        wanted = item.text or compact_json(item.data())
        assert session.outcome
        why = f"; the run failed: {session.outcome.error}" * bool(session.outcome.error)
        yield Mismatch(subject, wanted, f"it was not reached{why}", item.span)


def _latest(session: CaseRunner, key: str, calls: list[StepCall]) -> StepCall | None:
    """The result that later steps would read; inside a loop or a child, the last."""
    assert session.outcome
    rows = session.named(key).items()
    results = [row.result for at, row in rows if session.route(at).action != ""]
    result = session.outcome.steps.get(key) or (results[-1] if results else None)
    last = calls[-1] if calls else StepCall("", {}, Result())
    return last._replace(address=result.address, result=result) if result else None


def _compare(subject: str, call: StepCall, item: Item) -> Iterator[Mismatch]:
    keys = item.entries() if item.is_map else {"status": item}
    for key, wanted in keys.items():
        if key == "calls":
            yield from _of_tool_calls(subject, call.tools, wanted)
        elif found := _difference(key, wanted, call, item):
            label = item["outputPath"].text if key == "equals" else ""
            name = f"output.{label}" if label else key.removesuffix("Contains")
            yield Mismatch(f"{subject}: {name}", *found, wanted.span)


def _of_tool_calls(
    subject: str, uses: Sequence[ToolUse], expected: Item
) -> Iterator[Mismatch]:
    items = expected.items()
    wanted, made = [item["tool"].text for item in items], [use.tool for use in uses]
    if wanted != made:
        yield Mismatch(f"{subject}: calls", _shown(wanted), _shown(made), expected.span)
        return
    for number, (item, use) in enumerate(zip(items, uses, strict=True), 1):
        for key, value in item.entries().items():
            name = key.removesuffix("Contains")
            actual, want = getattr(use, name), _shown(value.data())
            if key != name:
                holds = actual is not ABSENT and value.text in actual
                want = f"it contains {_shown(value.text)}"
            elif isinstance(actual, str):
                holds = actual.strip() == value.text.strip()
            else:
                holds = _canonical(actual) == _canonical(value.data())
            if not holds:
                about = f"{subject}, call {number}: {name}"
                yield Mismatch(about, want, _shown(actual), value.span)


def _difference(
    key: str, wanted: Item, call: StepCall, item: Item
) -> tuple[str, str] | None:
    """What was expected and what was found, if they differ."""
    result = call.result
    texts = {**call.given, "error": result.error}
    match key:
        case "status" if wanted and wanted.text != result.status:
            why = f" ({result.error})" if result.error else ""
            return wanted.text, f"{result.status}{why}"
        case "verdict" if wanted.text != result.verdict:
            return wanted.text, result.verdict or _shown(ABSENT)
        case "output" | "equals":
            actual = result.output
            if key == "equals":
                actual = dig(actual, item["outputPath"].text)
            if _canonical(actual) != _canonical(wanted.data()):
                return _shown(wanted.data()), _shown(actual)
        case "outputContains":
            text = "" if result.output is ABSENT else compact_json(result.output)
            if wanted.text not in text:
                return f"it contains {wanted.text}", _shown(result.output)
        case "command" | "prompt":
            actual = texts.get(key, ABSENT)
            if actual is ABSENT or actual.strip() != wanted.text.strip():
                return _shown(wanted.text), _shown(actual)
        case "commandContains" | "promptContains" | "errorContains":
            actual = texts.get(key.removesuffix("Contains"), ABSENT)
            if actual is ABSENT or wanted.text not in actual:
                return f"it contains {_shown(wanted.text)}", _shown(actual)
    return None


def _canonical(value: Json) -> str:
    """Unlike Python's `==`, this tells true from 1."""
    return json.dumps(None if value is ABSENT else plain(value), sort_keys=True)


def _shown(value: Json) -> str:
    return "(none)" if value is ABSENT else compact_json(value)
