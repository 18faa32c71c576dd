"""The module being written: its names, imports and constants."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from squadron_gen.common.arguments import ANNOTATIONS
from squadron_gen.common.exposure import Exposure
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.compiler.emit.literals import WIDTH, comment, literal, long_text
from squadron_gen.compiler.emit.names import (
    MODULE_RESERVED,
    Namespace,
    identifier,
    joined,
    snake,
)
from squadron_gen.compiler.model import Loop, Param, Pipeline, StepNode, family, walk

_POSITION = re.compile(r"-\d+\Z")


class Function(NamedTuple):
    """The function that a pipeline becomes."""

    name: str
    # Python's name for each argument, and for each loop's item and position.
    params: Mapping[str, str]
    loop_variables: Mapping[str, str]
    # Keeps the names of a sub-pipeline's tasks apart from its caller's.
    prefix: str
    # A step with no name, if it is the only one of its kind, goes by that kind.
    labels: Mapping[str, str]


class Unit:
    def __init__(self, root: Pipeline, folder: Path) -> None:
        # What the paths of files that are compiled at run time are relative to.
        self.folder = folder
        self.imports: dict[str, str] = {}
        self.constants: list[tuple[str, str]] = []
        # The file that a constant's text is from, by the constant's name.
        self.origins: dict[str, str] = {}
        self._constant_names: dict[tuple[str, bool], str] = {}
        # What the proof about untrusted text has found, for the run to know.
        self.exposures: Sequence[Exposure] = ()
        self.steered: Mapping[str, Json] = {}
        self.partial = ""
        self.loads_at_run_time = ""
        # Each command as generated, and as written with its variables in braces.
        self.commands: dict[str, str] = {}
        self.pipelines = family(root)
        local = {pipeline: _local_names(pipeline) for pipeline in self.pipelines}
        # Parameters are the flow's public face, so everything else makes way for them.
        self.names = Namespace(MODULE_RESERVED)
        main = self.names.claim(snake(root.name), "flow")
        self.names.taken |= {
            n for maps in local.values() for m in maps for n in m.values()
        }
        self._starts: dict[int, str] = {}
        self.functions = {root: Function(main, *local[root], "", _labels(root))}
        for child in self.pipelines[:-1]:
            name = self.names.claim(f"{snake(child.name)}_pipeline")
            prefix = f"{child.name}_"
            self.functions[child] = Function(
                name, *local[child], prefix, _labels(child)
            )

    def use(self, name: str) -> str:
        """Import a name from the runtime, under another if this one is taken."""
        if name not in self.imports:
            self.imports[name] = self.names.claim(
                f"{name}_" if name in self.names.taken else name
            )
        return self.imports[name]

    def constant(self, name: str, code: str, *, is_data: bool = False) -> str:
        """Steps with the same text share one."""
        if (code, is_data) not in self._constant_names:
            name = self.names.claim(identifier(snake(name).upper()))
            self._constant_names[code, is_data] = name
            declared = f"{name}: {self.use('Json')}" if is_data else name
            self.constants.append((declared, code))
        return self._constant_names[code, is_data]

    def start(self, level: int) -> str:
        """The variable that says where a restart comes back in, for a level of lists."""
        if level not in self._starts:
            self._starts[level] = self.names.claim("start_at")
        return self._starts[level]

    def use_partial(self) -> str:
        self.partial = self.partial or self.names.claim("partial")
        return self.partial

    def text(self, text: str, name: str) -> str:
        """A literal, or a constant with this name if the text is long."""
        if len(text) <= WIDTH - 8 and "\n" not in text.rstrip("\n"):
            return literal(text)
        return self.constant(name, long_text(text))

    def file_text(self, file: str, text: str) -> str:
        """A constant, however short the text is, that is named after its file."""
        stem = PurePath(file).name.partition(".")[0]
        name = self.constant(joined(stem, "prompt"), long_text(text))
        self.origins.setdefault(name, comment(file))
        return name

    def data(self, value: Json, name: str) -> str:
        return self.text(value, name) if isinstance(value, str) else literal(value)

    def annotation(self, param: Param) -> str:
        if param.type is None:
            return self.use("Json")
        annotation = ANNOTATIONS[param.type]
        if "Json" in annotation:
            annotation = annotation.replace("Json", self.use("Json"))
        return annotation + " | None" if is_optional(param) else annotation


def is_optional(param: Param) -> bool:
    """Whether the argument may be absent, which its signature shows as None."""
    return param.default is ABSENT and not param.required


def is_unnamed(step: StepNode) -> bool:
    """Whether its id was made from its kind and position."""
    return _POSITION.sub("", step.id) == step.kind != step.id


def _labels(pipeline: Pipeline) -> dict[str, str]:
    steps = list(walk(pipeline.steps))
    stems = [_POSITION.sub("", step.id) for step in steps]
    counts = Counter(stems)
    return {
        step.id: stem
        for step, stem in zip(steps, stems, strict=True)
        if stem == step.kind and counts[stem] == 1
    }


def _local_names(pipeline: Pipeline) -> tuple[dict[str, str], dict[str, str]]:
    names = Namespace()
    params = names.claim_all(pipeline.params)
    loops = [s.action for s in walk(pipeline.steps) if isinstance(s.action, Loop)]
    return params, names.claim_all(n for loop in loops for n in (loop.item, loop.index))
