"""Compile a pipeline in memory, bind its arguments, and import what it became."""

import copy
import functools
import linecache
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from squadron_gen.analysis.policy.enforcement import (
    check_untrusted,
    exposures_in,
    steered_in,
)
from squadron_gen.common.arguments import STAND_INS, conform
from squadron_gen.common.editions import EDITION
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import ABSENT, Json, JsonMap, json_or_text
from squadron_gen.compiler.emit.module import write_module
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import DeployBlock, Param, Pipeline
from squadron_gen.project.library import earlier_defaults
from squadron_gen.syntax.diagnostics import Invalid, Report

__all__ = ["Invalid", "Program", "execute_module", "placeholders", "read_typed"]


class Program:
    """A compiled pipeline. Nothing is written, and Prefect is imported only on demand.

    `edition` is that of the run which it is for. A newer error is then only a warning.
    """

    def __init__(
        self, path: Path, caller_folder: Path | None = None, *, edition: int = EDITION
    ) -> None:
        report = Report(edition)
        if pipeline := load_pipeline(path, report):
            check_untrusted(pipeline, report)
        if not pipeline or report.failed:
            raise Invalid(report.sorted())
        for found in report.excused:
            logging.getLogger(__name__).warning(found.render())
        self.pipeline: Pipeline = pipeline
        self.edition = edition
        self.warnings = report.sorted()
        self.module = write_module(
            pipeline,
            caller_folder,
            exposures=exposures_in(pipeline),
            steered=steered_in(pipeline),
        )
        self.environment: str | None = None

    def in_environment(self, name: str | None) -> Self:
        """The same program, as one of its `deploy.environments` has it."""
        known = self.pipeline.deploy.get("environments", {})
        if name is not None and name not in known:
            hint = suggest(name, known) if known else "add it under deploy.environments"
            raise UserError(f'{self.pipeline.path} has no environment "{name}"; {hint}')
        (twin := copy.copy(self)).environment = name
        return twin

    @property
    def deploy(self) -> DeployBlock:
        own = self.pipeline.deploy
        return own["environments"][self.environment] if self.environment else own

    @functools.cached_property
    def namespace(self) -> dict[str, Any]:
        return execute_module(
            self.module.code, f"<{self.pipeline.path.absolute()} compiled>"
        )

    @property
    def entry(self) -> Any:
        """The flow, or the function of a pipeline compiled as a child."""
        return self.namespace[self.module.functions[self.pipeline].name]

    def bind(self, args: Mapping[str, Json]) -> JsonMap:
        """The flow's parameters for these arguments. It has none for the undeclared."""
        names = self.module.functions[self.pipeline].params
        args = {**earlier_defaults(self.pipeline.path, self.edition), **args}
        parameters = {}
        problems = []
        for name, param in self.pipeline.params.items():
            if name in args:
                may_be_null = (
                    args[name] is None
                    and param.default is ABSENT
                    and not param.required
                )
                try:
                    parameters[names[name]] = conform(
                        args[name], None if may_be_null else param.type
                    )
                except ValueError as error:
                    problems.append(f'the argument "{name}" {error}')
            elif param.must_be_given:
                problems.append(
                    f'the argument "{name}" is required; give it with --param {name}=VALUE'
                )
        if problems:
            raise UserError("\n".join(problems))
        return parameters


def read_typed(text: str, param: Param | None) -> Json:
    """What text from a command line means for an argument. It stays text in doubt."""
    if param and (param.type or isinstance(param.default, str)):
        return text
    value = json_or_text(text)
    has_default = param is not None and param.default is not ABSENT
    return value if has_default or isinstance(value, bool) else text


def execute_module(text: str, filename: str) -> dict[str, Any]:
    """Run a generated module's top level, leaving no bytecode behind."""
    # Prefect reads the source of flows and tasks, and so do tracebacks.
    linecache.cache[filename] = (
        len(text),
        None,
        text.splitlines(keepends=True),
        filename,
    )
    namespace: dict[str, Any] = {"__name__": "pipeline", "__file__": filename}
    with warnings.catch_warnings():
        # Pydantic remarks on an argument called `schema` or `json`, to no effect.
        warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
        exec(compile(text, filename, "exec"), namespace)  # noqa: S102
    return namespace


def placeholders(pipeline: Pipeline, args: Mapping[str, Json]) -> JsonMap:
    """A made-up value for each required argument that `args` lacks."""
    return {
        name: STAND_INS.get(param.type or "", f"example-{name}")
        for name, param in pipeline.params.items()
        if param.must_be_given and name not in args
    }
