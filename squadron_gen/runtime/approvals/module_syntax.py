"""Pick names, calls and texts out of a generated module's syntax tree."""

import ast
import re
from collections.abc import Iterable, Iterator

_CONSTANT = re.compile(r"[A-Z][A-Z0-9_]*")
_TOOLS = ("CommandTool", "McpServer")


def statements_of(module: str) -> list[ast.stmt]:
    """Without imports and docstrings, which change no behaviour."""
    tree = ast.parse(module)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return [s for s in tree.body if not isinstance(s, ast.Import | ast.ImportFrom)]


def nodes_of(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return iter([node for each in statements for node in ast.walk(each)])


def calls_in(statements: Iterable[ast.AST]) -> Iterator[ast.Call]:
    return (node for node in nodes_of(statements) if isinstance(node, ast.Call))


def called(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def literal(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def keyword(call: ast.Call, name: str) -> object:
    return next((literal(k.value) for k in call.keywords if k.arg == name), None)


def task_name(statement: ast.stmt) -> str | None:
    marks = statement.decorator_list if isinstance(statement, ast.FunctionDef) else []
    tasks = (m for m in marks if isinstance(m, ast.Call) and called(m) == "task")
    return next((str(keyword(mark, "name")) for mark in tasks), None)


def constant(statement: ast.stmt) -> tuple[str, str] | None:
    """The name and text of a prompt, a command or a tool that stands by itself."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            is_tool = isinstance(value, ast.Call) and called(value) in _TOOLS
            text = ast.unparse(value) if is_tool else str(literal(value))
            return (name, text) if _CONSTANT.fullmatch(name) else None
    return None
