"""The `fail` and `stop` steps, which end a run before its last step."""

from collections.abc import Mapping

from squadron_gen.common.values import ABSENT, Json
from squadron_gen.runtime.session.scope import EarlyEnd, Scope, take_missing
from squadron_gen.runtime.steps.container import OnError, leave_if_stopped
from squadron_gen.runtime.values.result import COMPLETED, DELIBERATE, Result


def fail(scope: Scope, step_id: str, message: str, on_error: OnError | None) -> None:
    def work(address: str) -> Result:
        if _is_dry_run(scope):
            return _preview(scope, address, "fail", message)
        error = message.strip() or f'"{step_id}" failed the run'
        scope.fail_step(address, "fail", error, **{DELIBERATE: True})

    scope.step(step_id, "fail", work, on_error or "fail")


def stop(scope: Scope, step_id: str, message: str, on_error: OnError | None) -> None:
    def work(address: str) -> Result:
        if _is_dry_run(scope):
            return _preview(scope, address, "stop", message)
        scope.early_end = end = EarlyEnd(step_id, message.strip())
        return scope.announce(address, "stop", Result(COMPLETED, end.message))

    scope.step(step_id, "stop", work, on_error or "fail")
    leave_if_stopped(scope)


def give_outputs(pipeline: Scope) -> None:
    """If a `stop` has kept the pipeline from reaching its `outputs`."""
    if pipeline.early_end and pipeline.on_stop:
        pipeline.on_stop(pipeline)


def with_nulls(outputs: Mapping[str, Json]) -> dict[str, Json]:
    """After a `stop` a missing output is null, and no error."""
    take_missing()
    return {name: None if each is ABSENT else each for name, each in outputs.items()}


def _is_dry_run(scope: Scope) -> bool:
    """Its conditions read made-up results, so it goes on to show the later steps."""
    return scope.session.mode.dry_values.made_up == "all"


def _preview(scope: Scope, address: str, kind: str, message: str) -> Result:
    preview = Result(COMPLETED, {kind: message, "dryRun": True})
    return scope.announce(address, kind, preview)
