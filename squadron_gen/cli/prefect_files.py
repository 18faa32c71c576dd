"""Have Prefect pass over a settings file in the present folder that it cannot read.

It reads `pyproject.toml`, `prefect.toml` and `.env` as it is imported and again during
a run, and raises for one that is half merged or not UTF-8. No setting turns that off.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

import click

_SOURCES = "prefect.settings.sources"
_READERS = ("_read_toml_file", "_read_dotenv_file")
_FILES = ("pyproject.toml", "prefect.toml", ".env")
Reader = Callable[..., object]


def pass_over_unreadable_files() -> None:
    """It imports nothing of Prefect, which most commands never need."""
    if module := sys.modules.get(_SOURCES):
        _make_lenient(module)
    elif not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _SOURCES else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _make_lenient(module)


def _make_lenient(sources: ModuleType) -> None:
    for name in _READERS:
        read = getattr(sources, name, None)
        if read and read.__module__ == _SOURCES:
            setattr(sources, name, _lenient(read))


def _lenient(read: Reader) -> Reader:
    def read_or_pass_over(path: Path, *args: object, **options: object) -> object:
        try:
            return read(path, *args, **options)
        except (ValueError, PermissionError, IsADirectoryError) as error:
            if str(path) not in _FILES:
                raise
            is_text = not isinstance(error, UnicodeError)
            _warn_once(path.absolute(), str(error) if is_text else "it is not UTF-8")
            return {}

    return read_or_pass_over


@cache
def _warn_once(file: Path, why: str) -> None:
    click.echo(
        f"warning: Prefect's settings are not taken from {file}, which cannot be read:"
        f" {why}",
        err=True,
    )
