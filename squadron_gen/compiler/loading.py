"""Load a pipeline file and the files that it calls into a checked model."""

import os
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common import limits
from squadron_gen.common.errors import Fix, Hint
from squadron_gen.compiler.checks import check_pipeline
from squadron_gen.compiler.frontend import forge_steps, squadron, squid
from squadron_gen.compiler.frontend.commands import check_shell
from squadron_gen.compiler.frontend.grants import check_granted
from squadron_gen.compiler.frontend.hosting import lower_hosting
from squadron_gen.compiler.frontend.long_form import shorten_steps
from squadron_gen.compiler.frontend.model_settings import (
    check_adapter,
    check_defaults,
    fallback_option,
)
from squadron_gen.compiler.frontend.outline import Outline, TooLarge, check_size
from squadron_gen.compiler.frontend.parameters import lower_params
from squadron_gen.compiler.frontend.reader import Reader, check_variable
from squadron_gen.compiler.frontend.resolver import FileScope
from squadron_gen.compiler.frontend.steps import lower_budget, lower_steps, read_rerun
from squadron_gen.compiler.frontend.tools import lower_tools
from squadron_gen.compiler.frontend.writes import check_patterns, writes_option
from squadron_gen.compiler.model import Const, Pipeline, Steps, Value, bodies, child_of
from squadron_gen.syntax.comments import check_comments
from squadron_gen.syntax.diagnostics import Report, Span
from squadron_gen.syntax.document import Document, Item, read_document
from squadron_gen.syntax.schema import check_schema

_FORMS = squid.FORMS | squadron.FORMS | forge_steps.FORMS
_SQUADRON_KINDS = list(squadron.FORMS)


class _Size(NamedTuple):
    """With every sub-pipeline expanded."""

    steps: int
    depth: int
    nodes: int


def load_pipeline(path: Path, report: Report) -> Pipeline | None:
    """The model, unless an error was reported."""
    try:
        pipeline = _Loader(report).load(path, None)
    except TooLarge:
        return None
    return None if report.failed else pipeline


class LoadedFile(NamedTuple):
    """What is known of a pipeline file, even if it has errors."""

    document: Document
    names: FileScope


def inspect_pipeline(
    path: Path, report: Report
) -> tuple[Pipeline | None, list[LoadedFile]]:
    """As `load_pipeline`, with each file's names and references, callers first."""
    files: list[LoadedFile] = []
    try:
        pipeline = _Loader(report, files).load(path, None)
    except TooLarge:
        pipeline = None
    return None if report.failed else pipeline, files


class _Loader:
    def __init__(self, report: Report, files: list[LoadedFile] | None = None) -> None:
        self.report, self.files = report, files
        self.open: dict[str, Path] = {}
        self.loaded: dict[str, Pipeline | None] = {}
        self.sizes: dict[Pipeline, _Size] = {}

    def load(self, path: Path, named_at: Span | None) -> Pipeline | None:
        real = os.path.realpath(str(path).replace("\0", ""))
        if named_at and real in self.open:
            chain = [*self.open.values()][list(self.open).index(real) :]
            names = " -> ".join(each.name for each in (*chain, path))
            hint = 'repeat work with "loop" or "restart" instead'
            self.report.error(named_at, f"pipelines call each other: {names}", hint)
            return None
        if named_at:
            check_size(0, len(self.open), named_at, self.report)
        if real not in self.loaded:
            if not (document := read_document(path, self.report, named_at)):
                return None
            self.open[real] = path
            self.loaded[real] = self.lower(document)
            del self.open[real]
        return self.loaded[real]

    def lower(self, document: Document) -> Pipeline | None:
        report, path = self.report, document.source.path
        shorten_steps(document, _SQUADRON_KINDS, report)
        if document.node.size > limits.STEPS:
            self.refuse_if_too_large(document)
        check_schema(document, "pipeline", report)
        if not (root := document.root).is_map:
            return None
        outline = Outline(root, _FORMS, report)
        is_unnamed = not root["name"] and ("name",) not in document.refused
        if is_unnamed and not any(entry.is_squadron for entry in outline.all):
            hint: str = Hint(f"add name: {path.stem}", Fix("", f"name: {path.stem}\n"))
            report.error(root.span, 'the file needs "name"', hint)
        check_comments(document, report)
        check_defaults(root, outline, report)
        check_shell(root, outline.all, report)
        blocks = _secrets(root["secrets"], report)
        names = FileScope(outline, lower_params(root, report), blocks, report, {}, {})
        if self.files is not None:
            names = names._replace(mentions=[])
            self.files.append(LoadedFile(document, names))
        names.tools.update(lower_tools(root, names))
        check_granted(root, outline.all, report)
        read = Reader(names, None)
        env = read.environment(root["env"])
        options = _options(root, read)
        forge = forge_steps.lower_forge(root, report)

        def load_child(name: str, item: Item) -> Pipeline | None:
            child = self.load(Path(os.path.normpath(path.parent / name)), item.span)
            if child and "signers" in child.hosting and not root["signers"]:
                message = f"{child.path.name} has signers, which only the top pipeline's can enforce"
                report.error(item.span, message, 'add "signers" to this file too')
            if child:
                forge_steps.check_same_forge(child, forge, item, report)
            return child

        steps = lower_steps(outline.top, names, load_child)
        budget = lower_budget(root["budget"])
        pipeline = Pipeline(
            name=root["name"].text or path.stem,
            path=path,
            description=root["description"].text,
            params=names.params,
            steps=steps,
            env=env,
            options=options,
            budget=budget,
            tools=names.tools,
            secrets=blocks,
            hosting=lower_hosting(root, names.params, report) | forge,
            text=document.source.text,
            prompt_files={p: each.text for p, each in names.prompt_files.items()},
            signers_file=(
                path.parent / root["signers"].text if root["signers"] else None
            ),
        )
        size = self.measure(steps)
        self.sizes[pipeline] = size._replace(nodes=size.nodes + document.node.size)
        check_pipeline(pipeline, read.readings, report)
        return pipeline

    def refuse_if_too_large(self, document: Document) -> None:
        """Count the steps before the schema check, which takes much longer."""
        trial = Report()
        try:
            Outline(document.root, _FORMS, trial)
        except TooLarge:
            Outline(document.root, _FORMS, self.report)

    def measure(self, steps: Steps) -> _Size:
        count = depth = nodes = 0
        for step in steps:
            inner = [self.measure(body) for body in bodies(step)]
            if child := child_of(step):
                inner.append(self.sizes[child])
            count += 1 + sum(size.steps for size in inner)
            nodes += sum(size.nodes for size in inner)
            depth = max(depth, 1 + max((size.depth for size in inner), default=0))
            check_size(count, depth, step.span, self.report)
            if nodes > limits.NODES:
                message = f"the pipeline expands to more than {limits.NODES:,} values"
                self.report.error(step.span, message, "call large files less often")
                raise TooLarge
        return _Size(count, depth, nodes)


def _secrets(secrets: Item, report: Report) -> dict[str, str | None]:
    """Each variable, and its block if `secrets` is a map."""
    listed = {item.text: item for item in secrets.items() if item}
    for name, item in (listed | secrets.entries()).items():
        check_variable(name, item, report)
    blocks = {name: item.text or None for name, item in secrets.entries().items()}
    return dict.fromkeys(listed) | blocks


def _options(root: Item, read: Reader) -> dict[str, Value]:
    options: dict[str, Value] = {
        key: read.text(root[key]) for key in ("cwd", "agent", "model") if root[key]
    }
    options |= fallback_option(root, read)
    for key, name in ("onError", "on_error"), ("permissions", "permissions"):
        if root[key]:
            options[name] = Const(root[key].text)
    if rerun := read_rerun(root["rerun"]):
        options["rerun"] = Const(rerun)
    check_adapter(root["agent"], read.report)
    check_patterns(root["writes"], read.report)
    return options | writes_option(root["writes"])
