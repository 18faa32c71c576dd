"""Find, in a generated module, all that decides what a gate's answer lets run."""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from squadron_gen.common.hashing import fingerprint
from squadron_gen.runtime.approvals.module_syntax import (
    called,
    calls_in,
    constant,
    literal,
    nodes_of,
    statements_of,
    task_name,
)

# What a gate shows. If that changes it asks again, and so guards as much as before.
_QUESTION = ("preview", "items", "timeout")
_STEPS = ("step", "approval", "transform", "pipeline")


class _Step(NamedTuple):
    call: ast.Call
    # What its result goes by: its id, its task, its variable, a child's parameters.
    names: set[str]
    reads: set[str]


class Guards:
    def __init__(self, module: str) -> None:
        every = statements_of(module)
        self._tasks = {
            each.name: each
            for each in every
            if isinstance(each, ast.FunctionDef) and task_name(each)
        }
        self._texts = dict(filter(None, map(constant, every)))
        self._constants = {c[0]: s for s in every if (c := constant(s))}
        self._flow = [s for s in every if not (task_name(s) or constant(s))]
        self._steps = list(self._find_steps())
        gates = (s.names for s in self._steps if called(s.call) == "approval")
        self._answers: set[str] = set().union(*gates)
        for step in self._steps * 2:
            self._answers |= step.names if step.reads & self._answers else set()
        self.passes_answers_on = any(
            step.reads & self._answers and "pipeline_file" in step.reads
            for step in self._steps
        )
        self.digest = self._digest()

    def _find_steps(self) -> Iterable[_Step]:
        variables = {
            node.value: _mentions(node.targets)
            for node in nodes_of(self._flow)
            if isinstance(node, ast.Assign)
        }
        for call in calls_in(self._flow):
            if called(call) not in (*_STEPS, "result_of"):
                continue
            subject = call.args[: 2 if called(call) == "step" else 1]
            names = _mentions(subject) | {str(literal(each)) for each in subject}
            names |= {
                str(task_name(self._tasks[n])) for n in names & self._tasks.keys()
            }
            values = [*call.args[len(subject) :], *call.keywords]
            if called(call) == "pipeline":
                maps = (each for each in values if isinstance(each, ast.Dict))
                names |= {str(literal(key)) for each in maps for key in each.keys}
            reads = set(names) if called(call) == "result_of" else _mentions(values)
            yield _Step(call, (names | variables.get(call, set())) - {"None"}, reads)

    def _digest(self) -> str:
        """Of the flow, and of the tasks that read an answer or are tested beside one."""
        tests = (n.test for n in nodes_of(self._flow) if isinstance(n, ast.If))
        deciding = set[str]().union(
            *(names for test in tests if (names := _mentions([test])) & self._answers)
        )
        for step in [*reversed(self._steps)] * 2:
            is_asked = called(step.call) == "approval"
            deciding |= step.reads if step.names & deciding and not is_asked else set()
        kept: list[str] = []
        for call, names, reads in self._steps:
            if called(call) == "approval":
                del call.args[1:]
                call.keywords = [k for k in call.keywords if k.arg not in _QUESTION]
            elif called(call) == "step" and (reads & self._answers or names & deciding):
                tasks = [self._tasks[n] for n in sorted(names & self._tasks.keys())]
                used = _mentions(tasks) & self._texts.keys()
                # A tool's long command is a constant of its own.
                inner = _mentions([self._constants[n] for n in used])
                used |= inner & self._texts.keys()
                texts = sorted(used)
                kept += [*map(ast.unparse, tasks), *(self._texts[n] for n in texts)]
            elif called(call) == "step":
                call.keywords = []
        return fingerprint([*map(ast.unparse, self._flow), *kept])


def _mentions(nodes: Iterable[ast.AST]) -> set[str]:
    """Variables, and the ids by which the modules of an earlier release read results."""
    inside = list(nodes_of(nodes))
    owners = {
        n.func.value
        for n in calls_in(nodes)
        if isinstance(n.func, ast.Attribute) and n.func.attr != "get"
    }
    return {
        node.id if isinstance(node, ast.Name) else str(literal(node.slice))
        for node in inside
        if isinstance(node, ast.Name | ast.Subscript) and node not in owners
    } - {"run"}
