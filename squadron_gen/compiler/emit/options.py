"""Write what a gate, a container or a sub-pipeline's call is given."""

import os
from collections.abc import Mapping
from pathlib import PurePath

from squadron_gen.common.values import Json
from squadron_gen.compiler.emit.expressions import Expressions
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.tasks import JITTER
from squadron_gen.compiler.model import Call, GateNode, Pipeline, StepNode


def gate_options(step: StepNode, gate: GateNode, write: Expressions) -> dict[str, str]:
    options = write.options(gate.options, step.id)
    if gate.fields:
        fields = (write.instance("Field", field) for field in gate.fields)
        options["fields"] = f"[{', '.join(fields)}]"
    return options | ({"timeout": literal(step.timeout)} if step.timeout else {})


def container_options(step: StepNode, write: Expressions) -> dict[str, str]:
    options = write.environment(step.env, step.id)
    if step.cwd:
        options["cwd"] = write.value(step.cwd, f"{step.id}_cwd")
    if step.permissions:
        options["permissions"] = literal(step.permissions)
    if step.writes is not None:
        options["writes"] = literal(list(step.writes))
    if step.timeout:
        options["timeout"] = literal(step.timeout)
    if retry := step.retry:
        given: dict[str, Json] = {
            "attempts": retry.attempts,
            "delays": retry.delays,
            "jitter": retry.jitter and JITTER,
            "on": retry.on,
        }
        stated = {name: value for name, value in given.items() if value}
        options["retry"] = write.instance("Retry", stated)
    return options


def budget_option(budget: Mapping[str, float], write: Expressions) -> dict[str, str]:
    return {"budget": write.instance("Budget", budget)} if budget else {}


def child_arguments(step: StepNode, call: Call, write: Expressions) -> tuple[str, str]:
    """The sub-pipeline, and its arguments if it has any."""
    if isinstance(call.target, Pipeline):
        function = write.unit.functions[call.target]
        target = function.name
        args = {function.params[name]: value for name, value in call.args.items()}
    else:
        target = _loaded(write.value(call.target, f"{step.id}_file"), write)
        args = dict(call.args)
    return target, write.mapping(args, step.id) if args else ""


def _loaded(file: str, write: Expressions) -> str:
    unit = write.unit
    unit.loads_at_run_time = unit.loads_at_run_time or unit.names.claim("pipeline_file")
    folder = PurePath(os.path.relpath(write.pipeline.path.parent, unit.folder))
    within = f", folder={literal(folder.as_posix())}" if folder.parts else ""
    return f"{unit.loads_at_run_time}({file}{within})"
