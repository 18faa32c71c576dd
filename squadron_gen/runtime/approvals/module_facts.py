"""What a generated module's text says about it. A worker has the module, and no model."""

import ast
from functools import cached_property
from pathlib import Path

from squadron_gen.common.action_kinds import KIND_OF_METHOD, Trait
from squadron_gen.lifecycle.git import git_commands
from squadron_gen.runtime.approvals.guards import Guards
from squadron_gen.runtime.approvals.module_syntax import (
    called,
    calls_in,
    constant,
    keyword,
    literal,
    statements_of,
)
from squadron_gen.runtime.values.environment import WRITING

_COMMANDS = ("shell", "poll")


class ModuleFacts:
    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def code(self) -> str:
        """The same text, however the module is laid out."""
        return "\n".join(map(ast.unparse, statements_of(self._text)))

    @cached_property
    def guards(self) -> Guards:
        return Guards(self._text)

    @cached_property
    def _calls(self) -> list[tuple[ast.Call, str]]:
        """Each call, and the text of its first argument if that is written out."""
        statements = statements_of(self._text)
        texts = dict(filter(None, map(constant, statements)))
        found = []
        for call in calls_in(statements):
            first = call.args[0] if call.args else None
            text = texts.get(first.id, "") if isinstance(first, ast.Name) else ""
            found.append((call, str(literal(first) or text)))
        return found

    @cached_property
    def writes(self) -> bool:
        """Whether it may commit, switch branches or let an agent write."""
        calls = self._calls
        granted = [keyword(call, "permissions") for call, _ in calls]
        # An agent with no permissions of its own has those of whatever is around it.
        inherits_writing = any(each in WRITING for each in granted) or not any(
            called(call) == "Run" and keyword(call, "permissions") for call, _ in calls
        )
        for (call, text), own in zip(calls, granted, strict=True):
            name = called(call)
            if (
                _has(name, Trait.COMMITS)
                or name == "pipeline_file"
                or any(each.arg in ("isolate", "tools") for each in call.keywords)
                or (name == "devlog" and keyword(call, "commit"))
                or (name in _COMMANDS and git_commands.writes(text))
                or (
                    _has(name, Trait.WORKS)
                    and (own in WRITING if own else inherits_writing)
                )
            ):
                return True
        return False

    @cached_property
    def uses_sandbox(self) -> bool:
        return any(
            keyword(call, "permissions") == "sandboxed" for call, _ in self._calls
        )

    @cached_property
    def folders(self) -> list[str]:
        """Those that its steps work in, as far as they are written out."""
        found = [
            keyword(call, "cwd") for call, _ in self._calls if called(call) != "Run"
        ]
        for call, text in self._calls:
            found += git_commands.folders(text) if called(call) in _COMMANDS else ()
        return [each for each in dict.fromkeys(found) if isinstance(each, str)]

    def switches(self, folder: Path, *, by_command: bool = False) -> bool:
        """Whether it switches branches, and surely in the folder that it starts in."""
        staying = []
        for call, text in self._calls:
            if not any(each.arg in ("isolate", "cwd") for each in call.keywords):
                staying.append((called(call), text))
            elif called(call) not in ("Run", *KIND_OF_METHOD):
                # A container moves its steps, and which those are is not told here.
                return False
        return any(
            (_has(name, Trait.SWITCHES) and not by_command)
            or (name in _COMMANDS and git_commands.switches_in(folder, text))
            for name, text in staying
        )


def _has(method: str, trait: Trait) -> bool:
    return method in KIND_OF_METHOD and KIND_OF_METHOD[method].has(trait)
