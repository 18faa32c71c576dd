"""Gather a run's arguments from the command line."""

import json
from collections.abc import Mapping
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import JsonMap, kind_of, parse_json
from squadron_gen.compiler.model import Pipeline
from squadron_gen.project.programs import read_typed


def read_arguments(
    pipeline: Pipeline,
    args_json: str | None,
    params: Mapping[str, str],
    *,
    target: str | None = None,
    model: str | None = None,
    cwd: Path = Path(),
) -> JsonMap:
    """Later beats earlier: the target, --args-json, --param, then --model."""
    known, args = pipeline.params, {}
    if target is not None:
        required = [p for p in known.values() if p.must_be_given]
        if not required:
            raise UserError(
                f'no argument is required, so nothing reads "{target}";'
                " give an optional one with --param NAME=VALUE"
            )
        args[required[0].name] = read_typed(target, required[0])
    if args_json is not None:
        args |= _object(args_json)
    args |= {name: read_typed(text, known.get(name)) for name, text in params.items()}
    if model and "model" in known:
        args["model"] = model
    if args.keys() - known.keys():
        # Only now, so that other runs do not load the templates.
        from squadron_gen.runs.unread_arguments import check_arguments

        check_arguments(pipeline, args, cwd.absolute())
    return args


def _object(text: str) -> JsonMap:
    try:
        value = parse_json(text)
        # Half of a surrogate pair is no text.
        json.dumps(value, ensure_ascii=False).encode()
    except ValueError as error:
        raise UserError(f"--args-json is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise UserError(
            f'--args-json must be an object such as {{"name": 1}}, not {kind_of(value)}'
        )
    return value
