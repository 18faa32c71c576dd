"""Decide what a reference means: an argument, a variable, a loop's item or a step."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.errors import Fix, Hint, closest, suggest
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.compiler.frontend.outline import NEAR_MISS, Outline, OutlineEntry
from squadron_gen.compiler.model import RUN_VALUES, Param, Ref, ToolNode
from squadron_gen.syntax.diagnostics import Report, Source, Span
from squadron_gen.syntax.document import Item

_FIELDS = {
    "json": "output",
    "output": "output",
    "stdout": "stdout",
    "stderr": "stderr",
    "status": "status",
    "error": "error",
    "duration": "duration",
    "approved": "approved",
    "skipped": "skipped",
    "childSessionKey": "child_session_key",
}
_OF_A_COMMAND = {"exitCode": "exit_code", "rawStdout": "raw_stdout"}
# Fields that only one type of step has. On the others they are keys of the output.
_FIELDS_OF_KIND = {
    "run": _OF_A_COMMAND,
    "wait": _OF_A_COMMAND,
    "gate": {"comment": "comment"},
}
# The fields in which a loop lists its items, by how they came out.
ITEM_LISTS = ("passed", "flagged")
# What `${branch}` stands for in the `isolate` of a `parallel`.
PARALLEL_BRANCH = "_parallel_branch"
_FOR_A_LITERAL = '; for a literal "${", write "$${"'


class Mention(NamedTuple):
    """A reference that was resolved, and where it starts in its item's text."""

    ref: Ref
    item: Item
    start: int
    path: tuple[str, ...]
    reader: OutlineEntry | None


class FileScope(NamedTuple):
    """Everything in one file that can be referred to."""

    outline: Outline
    # Grows as undeclared arguments are met.
    params: dict[str, Param]
    secrets: Collection[str]
    report: Report
    tools: dict[str, ToolNode]
    # Grows as prompts are read.
    prompt_files: dict[Path, Source]
    # Grows as references are read, if an editor has asked for them.
    mentions: list[Mention] | None = None


def result_fields(kind: str, *, has_items: bool = False) -> dict[str, str]:
    """What may follow the name of such a step, and the runtime's names for it."""
    if has_items:
        return _FIELDS | {name: name for name in ITEM_LISTS}
    return _FIELDS | _FIELDS_OF_KIND.get(kind, {})


def loop_names(loop: OutlineEntry) -> tuple[str, str]:
    if loop.kind == "fan_out":
        return "_fan_out_model", "_fan_out_branch_index"
    return loop.config["as"].text or "item", loop.config["index"].text or "index"


def own_variables(container: OutlineEntry, outer: Collection[str]) -> dict[str, str]:
    """Those that tell a container's items or branches apart, for its own `isolate`."""
    if container.kind == "group":
        return {}
    if container.kind == "parallel":
        return {} if "branch" in outer else {"branch": PARALLEL_BRANCH}
    item, index = loop_names(container)
    model = {"model": item} if container.kind == "fan_out" else {}
    return {**model, "item": item, "index": index, item: item, index: index}


class Resolver:
    """Resolves the references of one step, or with no entry those of the pipeline."""

    def __init__(self, names: FileScope, entry: OutlineEntry | None) -> None:
        self.names, self.entry, self.report = names, entry, names.report
        self.loop_variables = _loop_variables(entry)

    @contextmanager
    def knowing(self, variables: Mapping[str, str]) -> Iterator[None]:
        outer = self.loop_variables
        self.loop_variables = {**outer, **variables}
        yield
        self.loop_variables = outer

    def knows(self, path: tuple[str, ...]) -> bool:
        """Whether a command's `${...}` is ours, and not the shell's own."""
        root = path[0]
        found = self.names.outline.find(root, self.entry)
        if len(path) == 1:
            earlier = found and self.entry and found[0] is not self.entry
            return bool(root == "args" or root in self.loop_variables or earlier)
        if found or "-" not in root:
            return True
        # ${NAME-default.txt} is the shell's; ${my-stpe.json} is a slip.
        return path[1] in _FIELDS or bool(self.names.outline.near_miss(root))

    def is_surely_ours(self, path: tuple[str, ...]) -> bool:
        """Whether `$path` in plain text is more likely a reference than anything else."""
        root, rest = path[0], path[1:]
        if root in ("args", "env"):
            return bool(rest) and (root == "env" or rest[0] in self.names.params)
        if root in self.loop_variables:
            return True
        is_of_run = root == "run" and rest and rest[0] in RUN_VALUES
        return bool(is_of_run or (rest and self.names.outline.find(root, self.entry)))

    def resolve(self, path: tuple[str, ...], span: Span) -> Ref | None:
        root, rest = path[0], path[1:]
        if root == "args":
            return (
                self.argument(rest[0], rest[1:], span)
                if rest
                else Ref("arg", "", (), span)
            )
        if root == "env":
            if len(rest) == 1:
                return Ref("env", rest[0], (), span)
            self.report.error(span, "$env takes one name", "write $env.NAME")
            return None
        if root == "state" and rest:
            root, rest = rest[0], rest[1:]
        if root in self.loop_variables:
            return Ref("loop", self.loop_variables[root], rest, span)
        if root in ("item", "index", "state"):
            hint = "move this into a loop's steps; the name hides a step of the same id"
            self.report.error(span, f"${root} has a value only inside a loop", hint)
            return None
        if root == "run" and not self.names.outline.find(root, self.entry):
            return self._of_run(".".join(rest), span)
        return self._step(root, rest, span)

    def _of_run(self, name: str, span: Span) -> Ref | None:
        top = self.entry
        while top and top.parent:
            top = top.parent
        if name not in RUN_VALUES:
            self.report.error(span, f'$run has no "{name}"', suggest(name, RUN_VALUES))
        elif name in ("status", "error") and not (top and top.kind == "finally"):
            message = f"$run.{name} is known only once the run has ended"
            self.report.error(span, message, 'read it in a step under "finally"')
        else:
            return Ref("run", RUN_VALUES[name], (), span)
        return None

    def argument(
        self, name: str, path: tuple[str, ...], span: Span, default: Json = ABSENT
    ) -> Ref:
        params = self.names.params
        if name not in params or not params[name].declared:
            declared = [param.name for param in params.values() if param.declared]
            message = f'no argument is called "{name}"'
            if closest(name, declared, NEAR_MISS):
                self.report.error(span, message, suggest(name, declared))
            else:
                hint = 'declare it under "args"; until then only a caller can set it'
                self.report.warn(span, message, hint)
            params.setdefault(name, Param(name, default, declared=False))
        return Ref("arg", name, path, span)

    def undeclared(self, name: str, span: Span) -> Ref:
        """An argument that only a caller can set, and that is empty otherwise."""
        self.names.params.setdefault(name, Param(name, "", declared=False))
        return Ref("arg", name, (), span)

    def _step(self, name: str, path: tuple[str, ...], span: Span) -> Ref | None:
        outline = self.names.outline
        if not (found := outline.find(name, self.entry)):
            known = chain(self.loop_variables, filter(None, outline.names))
            hint = self.report.suggest(name, known)
            is_braced = span.source.text.startswith("${", span.start)
            if name in self.names.params:
                argument = f"args.{name}"
                hint = Hint(
                    f'it is an argument: write "{argument}"', Fix(name, argument)
                )
            elif is_braced and not hint.endswith("?"):
                hint = Hint(hint) + Hint(_FOR_A_LITERAL, Fix("${", "$${"))
            self.report.error(span, f'no step is called "{name}"', hint)
            return None
        target, key = found
        fields = result_fields(target.kind, has_items=target.has_items)
        if path and path[0] in fields:
            if path[0] in target.output_names and fields[path[0]] != "output":
                message = f'this is the {path[0]} of the step "{name}", not that output'
                hint = f"write {name}.json.{path[0]}, or rename the output"
                self.report.warn(span, message, hint)
            return Ref("step", key, path[1:], span, fields[path[0]], target.number)
        # A file's `outputs` are checked by name, so a likeness to a field is no slip.
        is_declared = path[:1] and path[0] in target.output_names
        if path and not is_declared and (meant := closest(path[0], fields, NEAR_MISS)):
            message = f'"{path[0]}" is read as a key of the output of "{name}"'
            hint = f'did you mean "{meant}"? If not, write {name}.json.{path[0]}'
            fixes = Fix(path[0], meant), Fix(path[0], f"json.{path[0]}")
            # Any other step's output may really have such a key.
            if target.kind == "gate" and path[0] != "approvedBy":
                self.report.error(span, message, Hint(hint, *fixes), since=2)
            else:
                self.report.warn(span, message, Hint(hint, *fixes))
        return Ref("step", key, path, span, "output", target.number, not path)


def _loop_variables(entry: OutlineEntry | None) -> dict[str, str]:
    """Each name for a loop's item or position, and the name that the loop gave it."""
    loops = []
    while entry and (entry := entry.parent):
        if entry.has_items or entry.kind == "fan_out":
            loops.append(loop_names(entry))
    variables = {name: name for names in loops for name in names}
    if "_fan_out_model" in variables:
        variables["model"] = "_fan_out_model"
    if loops:
        variables |= {"item": loops[0][0], "index": loops[0][1]}
        variables |= {name: name for name in loops[0]}
    return variables
