"""What a generated module's text says about it. A worker has the module, and no model."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from squadron_gen.runtime.checkouts import git_commands
from squadron_gen.runtime.fingerprints import fingerprint

_AGENTS = ("ask", "dispatch", "phase", "resolve")
_SWITCHES = ("enter_branch", "merge_branch")
_COMMITS = ("commit_phase", "commit_round", "squash", *_SWITCHES)
_WRITING = ("edit", "full")
# What a gate shows. If that changes it asks again, and so guards as much as before.
_QUESTION = ("preview", "items", "timeout")
_CONSTANT = re.compile(r"[A-Z][A-Z0-9_]*")


class ModuleFacts:
    def __init__(self, text: str) -> None:
        self._text = text

    def _statements(self) -> list[ast.stmt]:
        """Without imports and docstrings, which change no behaviour."""
        tree = ast.parse(self._text)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(
                node
            ):
                node.body = node.body[1:] or [ast.Pass()]
        return [s for s in tree.body if not isinstance(s, ast.Import | ast.ImportFrom)]

    @cached_property
    def code(self) -> str:
        """The same text, however the module is laid out."""
        return "\n".join(map(ast.unparse, self._statements()))

    @cached_property
    def control_flow(self) -> str:
        """A hash of all that decides which steps run, and not of what each task does."""
        kept = [s for s in self._statements() if not (_is_task(s) or _constant(s))]
        for call in _calls(kept):
            if _name(call) == "approval":
                del call.args[1:]
                call.keywords = [k for k in call.keywords if k.arg not in _QUESTION]
        return fingerprint([ast.unparse(each) for each in kept])

    @cached_property
    def _all_calls(self) -> list[tuple[ast.Call, str]]:
        """Each call, and the text of its first argument if that is written out."""
        statements = self._statements()
        texts = dict(filter(None, map(_constant, statements)))
        found = []
        for call in _calls(statements):
            first = call.args[0] if call.args else None
            text = texts.get(first.id, "") if isinstance(first, ast.Name) else ""
            found.append((call, str(_literal(first) or text)))
        return found

    @cached_property
    def writes(self) -> bool:
        """Whether it may commit, switch branches or let an agent write."""
        calls = self._all_calls
        granted = [_keyword(call, "permissions") for call, _ in calls]
        # An agent with no permissions of its own has those of whatever is around it.
        inherits_writing = any(each in _WRITING for each in granted) or not any(
            _name(call) == "Run" and _keyword(call, "permissions") for call, _ in calls
        )
        for (call, text), own in zip(calls, granted, strict=True):
            name = _name(call)
            if (
                name in (*_COMMITS, "pipeline_file")
                or (name == "devlog" and _keyword(call, "commit"))
                or (name == "shell" and git_commands.writes(text))
                or (name in _AGENTS and (own in _WRITING if own else inherits_writing))
            ):
                return True
        return False

    @cached_property
    def switches(self) -> bool:
        """Whether it switches branches, and surely in the checkout that it starts in."""
        calls = self._all_calls
        works_elsewhere = any(
            keyword.arg in ("isolate", "cwd") and _name(call) != "Run"
            for call, _ in calls
            for keyword in call.keywords
        )
        return not works_elsewhere and any(
            _name(call) in _SWITCHES
            or (_name(call) == "shell" and git_commands.switches_here(text))
            for call, text in calls
        )


def _calls(statements: list[ast.stmt]) -> Iterator[ast.Call]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    return (node for node in nodes if isinstance(node, ast.Call))


def _name(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def _literal(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _keyword(call: ast.Call, name: str) -> object:
    return next((_literal(k.value) for k in call.keywords if k.arg == name), None)


def _is_task(statement: ast.stmt) -> bool:
    marks = statement.decorator_list if isinstance(statement, ast.FunctionDef) else []
    return any(isinstance(m, ast.Call) and _name(m) == "task" for m in marks)


def _constant(statement: ast.stmt) -> tuple[str, str] | None:
    """The name and text of a prompt or a command that stands by itself."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return (name, str(_literal(value))) if _CONSTANT.fullmatch(name) else None
    return None
