"""What `squadron test` says of its tests: for people, and as JSON."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from squadron_gen.agents.protocol import Usage
from squadron_gen.cli.output.terminal import printable
from squadron_gen.common.values import Json, JsonMap
from squadron_gen.runtime.session.outcome import usage_to_envelope
from squadron_gen.testing.rates import PassRate
from squadron_gen.testing.runner import CaseResult
from squadron_gen.testing.tries import (
    CHANGES,
    Comparison,
    TriedCase,
    Try,
    conclusive,
    passed,
    rate_of_test,
    usage_of,
)

_MARKS = {"passed": ("✓", "green"), "failed": ("✗", "red"), "skipped": ("-", "yellow")}
# With fewer, even a change that goes one way on all of them could well be chance.
_FEWEST_CHANGED = 6


def say(text: str, colour: str | None = None) -> None:
    click.secho(printable(text), fg=colour, err=True)


def show_result(result: CaseResult) -> None:
    mark, colour = _MARKS[result.status]
    about = "it runs only with --live" if result.is_skipped else _figures(result)
    say(f"  {mark} {result.name}{about and f': {about}'}", colour)
    for problem in result.problems:
        say(textwrap.indent(problem, " " * 6))
    for case in result.cases:
        lead = f"transcript of {case.label}" if case.label else "transcript"
        for path in _transcripts(case.now):
            say(f"      {lead}: {path}")


def _figures(result: CaseResult) -> str:
    if not (rate := rate_of_test(result.cases)):
        return ""
    tries = [each for case in result.cases for each in case.now]
    counts = f"{passed(tries)} of {len(tries)} passed ({rate.rate:.0%})"
    figures = f"{counts}, {_cost(usage_of(tries))}, {result.seconds:.1f} s"
    if cases := sum(bool(case.label and case.now) for case in result.cases):
        return f"{figures}; {rate.interval} over {cases} case(s)"
    return f"{figures}; {rate.interval}" if tries[1:] else figures


def _cost(usage: Usage) -> str:
    unpriced = f" plus unpriced {', '.join(usage.unpriced)}" if usage.unpriced else ""
    return f"${usage.cost_usd:.4f}{unpriced}"


def _transcripts(tries: Sequence[Try]) -> list[str]:
    return [str(each.transcript) for each in tries if each.transcript]


def show_comparison(comparison: Comparison, revision: str) -> None:
    counts = (f"{len(comparison.having(change))} {change}" for change in CHANGES)
    say(f"\nAgainst {revision}: {', '.join(counts)}")
    for line in (*_changed_cases(comparison, revision), *_left_out(comparison)):
        say(f"  {line}")
    sides = (
        ("now", comparison.rate_now, comparison.usage_now),
        (revision, comparison.rate_before, comparison.usage_before),
    )
    width = max(len(name) for name, _, _ in sides)
    for name, rate, usage in sides:
        share = f"{rate.rate:.0%} passed ({rate.interval}), " if rate else ""
        say(f"  {name:<{width}}  {share}{_cost(usage)}")
    colours = {"better": "green", "worse": "red", "cannot tell": "yellow"}
    say(f"Verdict: {_verdict(comparison)}", colours[comparison.verdict])


def _changed_cases(comparison: Comparison, revision: str) -> Iterator[str]:
    for case in (*comparison.having("better"), *comparison.having("worse")):
        before, now = conclusive(case.before), conclusive(case.now)
        counts = (f"{passed(tries)} of {len(tries)}" for tries in (before, now))
        yield f"{case.change:<6}  {case.name}: from {' to '.join(counts)}"
        for path in _transcripts(case.before):
            yield f"        transcript at {revision}: {path}"


def _left_out(comparison: Comparison) -> Iterator[str]:
    reasons = Counter[str]()
    for case in comparison.left_out:
        lost = [each for each in (*case.before, *case.now) if not each.is_conclusive]
        if case.obstacle or not lost:
            reasons[case.obstacle or "the --budget was spent"] += 1
            continue
        yield f"left out  {case.name}: a version got no answer, or ran out of --budget"
        yield from (f"        transcript: {path}" for path in _transcripts(lost))
    for reason, count in reasons.items():
        yield f"left out  {count} case(s): {reason}"


def _verdict(comparison: Comparison) -> str:
    changed = len(comparison.cases) - len(comparison.having("same"))
    chance = (
        "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.3f}"
    )
    if comparison.verdict != "cannot tell":
        return f"{comparison.verdict} ({chance})"
    if not comparison.cases:
        return "cannot tell. No case has a result for both versions."
    if changed < _FEWEST_CHANGED:
        return (
            f"cannot tell. The versions differ on {changed} case(s),"
            f" and it takes at least {_FEWEST_CHANGED} to rule out chance."
        )
    return f"cannot tell ({chance}). A difference of this size could be chance."


def results_to_json(suites: Mapping[Path, Sequence[CaseResult]]) -> JsonMap:
    results = [(file, each) for file, own in suites.items() for each in own]
    statuses = Counter[str](result.status for _, result in results)
    cases = [case for _, result in results for case in result.cases]
    usage = usage_of(each for case in cases for each in (*case.now, *case.before))
    return {
        **{status: statuses[status] for status in _MARKS},
        "usage": usage_to_envelope(usage),
        "tests": [_test_to_json(file, result) for file, result in results],
    }


def _test_to_json(file: Path, result: CaseResult) -> JsonMap:
    data: JsonMap = {
        "file": file.as_posix(),
        "name": result.name,
        "status": result.status,
        "problems": result.problems,
        "seconds": round(result.seconds, 3),
    }
    if result.cases:
        data |= _rate_to_json(rate_of_test(result.cases))
        data["cases"] = [_case_to_json(case) for case in result.cases]
    return data


def _case_to_json(case: TriedCase) -> JsonMap:
    data: JsonMap = {"name": case.label or case.name, **_tries_to_json(case.now)}
    if case.before:
        data |= {"before": _tries_to_json(case.before), "change": case.change}
    return data


def _tries_to_json(tries: Sequence[Try]) -> JsonMap:
    return {
        "tries": len(tries),
        "passed": passed(tries),
        "inconclusive": len(tries) - len(conclusive(tries)),
        "usage": usage_to_envelope(usage_of(tries)),
        "transcripts": _transcripts(tries),
    }


def _rate_to_json(rate: PassRate | None) -> JsonMap:
    if not rate:
        return {"passRate": None, "interval": None}
    share, *interval = (round(each, 4) for each in rate)
    return {"passRate": share, "interval": interval}


def comparison_to_json(comparison: Comparison, revision: str, commit: str) -> JsonMap:
    def side(rate: PassRate | None, usage: Usage) -> Json:
        return _rate_to_json(rate) | {"usage": usage_to_envelope(usage)}

    return {
        "against": {change: len(comparison.having(change)) for change in CHANGES},
        "comparison": {
            "revision": revision,
            "commit": commit,
            "verdict": comparison.verdict,
            "pValue": comparison.p_value,
            "leftOut": len(comparison.left_out),
            "now": side(comparison.rate_now, comparison.usage_now),
            "before": side(comparison.rate_before, comparison.usage_before),
        },
    }
