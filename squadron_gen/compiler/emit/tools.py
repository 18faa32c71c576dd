"""Write the declarations of the tools and servers that steps are given."""

from collections.abc import Mapping
from typing import NamedTuple

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.commands import write_script
from squadron_gen.compiler.emit.expressions import (
    Expressions,
    ParameterExpressions,
    keywords,
)
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.names import joined
from squadron_gen.compiler.emit.unit import Unit
from squadron_gen.compiler.model import (
    CommandToolNode,
    CommandValue,
    Ref,
    ToolGrant,
    ToolNode,
)


class _Declared(NamedTuple):
    name: str
    # What its function is given. A constant has neither.
    takes_step: bool
    values: Mapping[str, Ref]


class Tools:
    """Each is a constant, or a function if it reads what only a run knows."""

    def __init__(self, unit: Unit) -> None:
        # Settled first, so that no task has a parameter that hides one.
        self.function_names = {
            tool: unit.names.claim(_function_name(unit.functions[each].prefix, tool))
            for each in unit.pipelines
            for tool in each.tools.values()
            if tool.readings
        }
        self.functions: list[views.ToolView] = []
        self._declared: dict[ToolNode, _Declared] = {}

    def granted(self, grant: ToolGrant, write: Expressions) -> str:
        """The code for one entry of a task's `tools`."""
        if not (tool := grant.tool):
            return write.unit.use("ASK")
        if tool not in self._declared:
            self._declared[tool] = self._declare(tool, write)
        code, takes_step, values = self._declared[tool]
        if given := ["step"] * takes_step + [*map(write.reference, values.values())]:
            code += f"({', '.join(given)})"
        return f"{code}.tool({literal(grant.only)})" if grant.only else code

    def _declare(self, tool: ToolNode, outer: Expressions) -> _Declared:
        unit = outer.unit
        write = ParameterExpressions(unit, outer.pipeline)
        options = _command(tool, write) if isinstance(tool, CommandToolNode) else {}
        options |= write.options(tool.options, tool.name)
        if tool.confirm:
            options["confirm"] = write.instance("Confirm", tool.confirm)
        elif tool.confirm is not None:
            options["confirm"] = literal(True)
        kind = unit.use(
            "CommandTool" if isinstance(tool, CommandToolNode) else "McpServer"
        )
        code = f"{kind}({', '.join([literal(tool.name), *keywords(options)])})"
        if not (name := self.function_names.get(tool)):
            name = unit.constant(write.function.prefix + tool.name, code)
            return _Declared(name, False, {})
        step = {"step": unit.use("Step")} if write.reads_step else {}
        self.functions.append(views.ToolView(name, step | write.parameters, kind, code))
        return _Declared(name, write.reads_step, write.values)


def _function_name(prefix: str, tool: ToolNode) -> str:
    noun = "tool" if isinstance(tool, CommandToolNode) else "server"
    return joined(prefix + tool.name, noun)


def _command(tool: CommandToolNode, write: Expressions) -> dict[str, str]:
    label = f"{write.function.prefix}{tool.name}_description"
    options = {"description": write.unit.text(tool.description, label)}
    if tool.args:
        options["args"] = literal({n: p.declaration for n, p in tool.args.items()})
    script = write_script(tool.command, tool.name, write, tool.args)
    options["run"] = script.text
    if script.values:
        pairs = (f"{literal(name)}: {code}" for name, code in script.values.items())
        options["values"] = "{" + ", ".join(pairs) + "}"
    holes = (part for part in tool.command.parts if isinstance(part, CommandValue))
    if integers := {
        h.ref.name for h in holes if h.arithmetic and h.ref.source == "tool"
    }:
        options["integers"] = literal(sorted(integers))
    if tool.is_sandboxed:
        options["permissions"] = literal("sandboxed")
    if tool.network:
        options["network"] = literal(list(tool.network))
    return options | script.options
