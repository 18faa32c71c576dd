"""Lower a `python` step, and check it against the function's source without importing it."""

import ast
import keyword
import os
from collections.abc import Iterator
from pathlib import Path

from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.common.folders import folders_above
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.needs import passed_on
from squadron_gen.compiler.model import Const, InvalidStep, PythonNode, Value
from squadron_gen.syntax.document import Item

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# Any other decorator may change what a function takes.
_PLAIN_DECORATORS = ("task", "flow", "prefect.task", "prefect.flow")


def lower_python(context: Context) -> PythonNode | InvalidStep:
    call = context.main("call")
    args: dict[str, Value] = {
        name: passed_on(context.read.value(item)) if item else Const(None)
        for name, item in context.config["args"].entries().items()
    }
    module, colon, name = call.text.strip().partition(":")
    parts = [*module.split("."), name]
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
        if call.is_text:
            meant = ":".join(module.rsplit(".", 1))
            is_dotted = not colon and meant != module and "/" not in module
            hint = "write package.module:function"
            if is_dotted:
                hint = Hint(f"write {meant}", Fix(module, meant))
            context.report.error(call.span, f'"{call.text}" names no function', hint)
        return InvalidStep()
    if file := _source_of(module, call, context):
        _check(file, name, call, context)
    return PythonNode(f"{module}:{name}", args)


def _roots(pipeline: Path) -> Iterator[Path]:
    """The folders that a run of this file is likely to start in, and their `src`."""
    own, here = Path(os.path.abspath(pipeline)).parent, Path.cwd()
    for folder in [here] * own.is_relative_to(here) + [own, *folders_above(own)]:
        yield from (folder, folder / "src")


def _source_of(module: str, call: Item, context: Context) -> Path | None:
    """None for a module from outside the project, which only a run can check."""
    parts, packages = module.split("."), []
    for root in _roots(context.config.document.source.path):
        path = root.joinpath(*parts)
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if os.path.isfile(file):
                return file
        if parts[1:] and os.path.isfile(path.parent / "__init__.py"):
            packages.append(path.parent)
    for package in packages[:1]:
        inside = {each.name.partition(".")[0] for each in package.iterdir()}
        if parts[-1] not in inside:
            message = f'{".".join(parts[:-1])} has no module "{parts[-1]}"'
            names = sorted(name for name in inside if name[:2] not in ("", "__"))
            context.report.error(call.span, message, suggest(parts[-1], names))
    return None


def _check(file: Path, name: str, call: Item, context: Context) -> None:
    try:
        statements = ast.parse(file.read_bytes(), file.name).body
    except (OSError, SyntaxError, ValueError, RecursionError) as error:
        message = f"{file.name} cannot be read, so this call is not checked: {error}"
        context.report.warn(call.span, message, f"fix {file.name}")
        return
    functions = {s.name: s for s in statements if isinstance(s, _Function)}
    others = {n for s in statements if not isinstance(s, _Function) for n in _bound(s)}
    if others & {name, "*"} or (name not in functions and "__getattr__" in functions):
        return
    if name not in functions:
        message = f'{file.name} has no function "{name}"'
        context.report.error(call.span, message, suggest(name, functions))
        return
    decorators = (
        ast.unparse(each.func if isinstance(each, ast.Call) else each)
        for each in functions[name].decorator_list
    )
    if all(each in _PLAIN_DECORATORS for each in decorators):
        _check_arguments(functions[name], call, context)


def _bound(statement: ast.stmt) -> Iterator[str]:
    """The names that a statement may give a value, by whatever means."""
    if isinstance(statement, ast.ClassDef):
        yield statement.name
        return
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.alias():
                yield node.asname or node.name
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name


def _check_arguments(function: _Function, call: Item, context: Context) -> None:
    taken, given = function.args, context.config["args"].entries()
    named = [each.arg for each in (*taken.args, *taken.kwonlyargs)]
    positional = [each.arg for each in (*taken.posonlyargs, *taken.args)]
    required = positional[: len(positional) - len(taken.defaults)] + [
        each.arg
        for each, default in zip(taken.kwonlyargs, taken.kw_defaults, strict=True)
        if not default
    ]
    unknown = [] if taken.kwarg else [name for name in given if name not in named]
    for name in unknown:
        message = f'{function.name}() has no keyword argument "{name}"'
        context.report.error(given[name].key_span, message, suggest(name, named))
    for name in required if not unknown else ():
        if name not in named:
            message = f'{function.name}() takes "{name}" only by position'
            context.report.error(call.span, message, 'remove the "/" after it')
        elif name not in given:
            message = f'{function.name}() needs the argument "{name}"'
            context.report.error(call.span, message, 'add it under "args"')
