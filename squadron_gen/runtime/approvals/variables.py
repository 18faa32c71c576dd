"""Find the variables that a yes covers: those that its question, or a step behind it, reads."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import MASK, Masker, without_references
from squadron_gen.common.values import Json
from squadron_gen.runtime.approvals.module_syntax import (
    called,
    calls_in,
    constant,
    literal,
    nodes_of,
    statements_of,
    task_name,
)
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.fingerprints import fingerprint

_DEFERRED = re.compile(r"\$\{env\.(\w+)")
_IN_A_COMMAND = re.compile(r"\$\{?([A-Z][A-Z0-9_]*)\b")
# These differ between any two terminals or workers, and choose nothing that a person approves.
_OF_THE_SESSION = re.compile(
    r"PATH|PWD|OLDPWD|HOME|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|TMPDIR|DISPLAY|LANG"
    r"|COLUMNS|LINES|VIRTUAL_ENV|(?:SSH|LC|XDG|PREFECT|RUNNER)_.*"
    r"|GITHUB_(?:OUTPUT|ENV|PATH|STEP_SUMMARY|WORKSPACE)"
)


class Reads(NamedTuple):
    # By the question or by a task, which gets the value that its process has.
    live: set[str]
    # By the flow behind the gate, which keeps the value that it first read.
    by_flow: set[str]


class VariableReads:
    """From a generated module's text."""

    def __init__(self, module: str) -> None:
        statements = statements_of(module)
        self._defined: dict[str, ast.stmt] = {
            each.name: each for each in statements if isinstance(each, ast.FunctionDef)
        }
        self._defined |= {c[0]: s for s in statements if (c := constant(s))}
        self._texts = dict(filter(None, map(constant, statements)))
        self._parents = {
            child: node
            for node in nodes_of(statements)
            for child in ast.iter_child_nodes(node)
        }
        self._found: dict[str, Reads] = {}

    def from_step(self, step_id: str) -> Reads:
        """What the step with this id reads, and all that follow it."""
        if step_id not in self._found:
            self._found[step_id] = self._reads(step_id)
        return self._found[step_id]

    def _reads(self, step_id: str) -> Reads:
        anchors = [
            node
            for node in self._parents
            if isinstance(node, ast.Call) and node.args and self._names(node, step_id)
        ]
        reads, own = Reads(set(), set()), set(calls_in(anchors))
        for call in calls_in(self._with_definitions(self._following(anchors))):
            first = call.args[0] if call.args else None
            text = self._texts.get(first.id) if isinstance(first, ast.Name) else None
            text = text or str(literal(first) or "")
            match called(call):
                case "env" if call in own or ast.unparse(call.func) == "step.env":
                    reads.live.add(text)
                case "env":
                    reads.by_flow.add(text)
                case "deferred":
                    reads.live.update(_DEFERRED.findall(text))
                case "shell" | "poll" | "CommandTool":
                    script = f"{text} {ast.unparse(call)}"
                    names = _IN_A_COMMAND.findall(script)
                    reads.live.update(
                        n for n in names if not _OF_THE_SESSION.fullmatch(n)
                    )
        return reads

    def _names(self, call: ast.Call, step_id: str) -> bool:
        first = call.args[0]
        if called(call) == "step" and isinstance(first, ast.Name):
            task = self._defined.get(first.id)
            return bool(task and task_name(task) == step_id)
        is_step = called(call) in ("step", "approval", "checkpoint", "before_shipping")
        return is_step and literal(first) == step_id

    def _following(self, anchors: Iterable[ast.AST]) -> Iterator[ast.AST]:
        """These nodes, and the statements after them: in their function and its callers."""
        pending, left = list(anchors), set[str]()
        yield from pending
        while pending:
            node = pending.pop()
            if parent := self._parents.get(node):
                for _, body in ast.iter_fields(parent):
                    if (
                        isinstance(node, ast.stmt)
                        and isinstance(body, list)
                        and node in body
                    ):
                        yield from body[body.index(node) + 1 :]
                pending.append(parent)
            elif isinstance(node, ast.FunctionDef) and node.name not in left:
                left.add(name := node.name)
                uses = (n for n in self._parents if isinstance(n, ast.Name))
                pending += [use for use in uses if use.id == name]

    def _with_definitions(self, nodes: Iterable[ast.AST]) -> list[ast.AST]:
        """With the tasks, functions and constants that they lead to."""
        found, seen = list(nodes), set[str]()
        for node in found:
            names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
            found += [self._defined[n] for n in (names & self._defined.keys()) - seen]
            seen |= names
        return found


def of_the_process(names: Iterable[str], step_env: StepEnvironment) -> set[str]:
    """Those of the process that lie beneath these and the pipeline's own, less secrets."""
    found = set[str]()

    def note(name: str) -> Json:
        found.add(name)
        return os.environ.get(name, "")

    for name in {*names, *(name for layer in step_env.layers for name in layer)}:
        # A filter that fails on this value fails the step that reads it.
        with suppress(UserError):
            step_env.variable(name, note)
    return found - {*step_env.secrets, *step_env.masked}


def present_value(name: str) -> str | None:
    """Without the login in a URL. A key may be renewed, or be in one terminal only."""
    value = os.environ.get(name)
    credentials = credentials_in({name: value})
    if name in credentials:
        return None
    return value and Masker(credentials.values())(value)


def hashes(names: Iterable[str], salt: str) -> dict[str, str]:
    """A task's variables are never stored, so a record has only these."""
    return {
        name: fingerprint([salt, name, present_value(name)]) for name in sorted(names)
    }


def differing(recorded: Mapping[str, str], salt: str) -> list[str]:
    now = hashes(recorded, salt)
    return [name for name in recorded if recorded[name] != now[name]]


def is_still(name: str, first_read: Json) -> bool:
    then, now = without_references(first_read), present_value(name)
    return then == now or (then == MASK and now is None)


def in_words(name: str, first_read: Mapping[str, Json]) -> str:
    """Values are named only if the flow has read, and so stored, one anyway."""
    if (now := present_value(name)) is None:
        return f"The variable {name} is no longer set."
    if name not in first_read or is_still(name, first_read[name]):
        return f"The variable {name} has another value now."
    then = without_references(first_read[name])
    was = "was not set" if then is None else f'was "{then}"'
    return f'The variable {name} {was}, and is now "{now}".'
