"""The `parallel` step."""

from collections.abc import Mapping
from typing import Literal

from squadron_gen.common.values import ABSENT, plain
from squadron_gen.runtime.containers.attempts import Attempt, Options
from squadron_gen.runtime.containers.branches import Body, run_branches, settle
from squadron_gen.runtime.containers.isolation import Isolate, Isolation
from squadron_gen.runtime.control_flow import StepFailed
from squadron_gen.runtime.gates.problems import Problem
from squadron_gen.runtime.result import COMPLETED, Result


class ParallelOptions(Options, total=False):
    max_concurrent: int | None
    fail_fast: bool
    merge: Literal["object", "array", "first"]
    isolate: Isolate


def run_parallel(
    bodies: Mapping[str, Body], options: ParallelOptions, attempt: Attempt
) -> Result:
    limit, isolate = options.get("max_concurrent"), options.get("isolate")
    merge, fail_fast = options.get("merge", "object"), options.get("fail_fast", True)
    scopes = {name: attempt.scope(name) for name in bodies}
    for scope in scopes.values():
        scope.sequence.restarts = attempt.outer.sequence.restarts
    isolation = Isolation(attempt, isolate)
    branches = isolation.apart([(scopes[name], body) for name, body in bodies.items()])
    endings = run_branches(
        attempt, branches, limit or len(branches), fail_fast=fail_fast
    )
    inner = {
        name: result
        for scope in scopes.values()
        for name, result in scope.results.items()
    }
    attempt.outer.adopt(attempt.id, inner)
    settle(attempt, endings, fail_fast=fail_fast)
    outputs = {}
    for (name, scope), ending in zip(scopes.items(), endings, strict=True):
        if not (failure := isolation.finish(scope, name, ending, fail_fast=fail_fast)):
            outputs[name] = scope.last.output if scope.last else ABSENT
        elif fail_fast:
            raise failure
        else:
            message = f'the branch "{name}" of "{attempt.id}" failed: {failure}'
            scope.problems.add(Problem("branch", attempt.id, scope.path[:-1], message))
    for ending in endings:
        if isinstance(ending, StepFailed) and ending.result.is_rejection:
            raise ending
    if merge == "first":
        return Result(COMPLETED, next(iter(outputs.values()), ABSENT))
    return Result(
        COMPLETED, plain(outputs if merge == "object" else list(outputs.values()))
    )
