"""Compare the bounds that `writes` sets, without looking at any file.

A pattern is tried through examples, in which each wildcard stands for a name that no
pattern spells out. What cannot be shown to lie within a bound counts as wider.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path, PurePath
from typing import NamedTuple

from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common import write_bounds
from squadron_gen.common.write_bounds import PROTECTED, WriteBounds, matches
from squadron_gen.compiler import model
from squadron_gen.compiler.sites import Site

_ANY = "\N{SNOWMAN}"
_WILDCARD = re.compile(r"\\(.)|\*+|\?|\[[^]]+\]")
_NOWHERE = Path("/", _ANY)


class Bound(NamedTuple):
    patterns: tuple[str, ...]
    # The `cwd` that they start from. Empty for the pipeline's own folder.
    folder: str = ""

    def is_within(self, wider: "Bound") -> bool:
        """Whether every path that this allows is one that `wider` allows."""
        if not self.patterns or wider in (self, _EVERYTHING):
            return True
        return self.folder == wider.folder and all(
            _is_allowed(pattern, self.patterns[at + 1 :], wider.patterns)
            for at, pattern in enumerate(self.patterns)
            if not pattern.startswith("!")
        )

    def __str__(self) -> str:
        where = f" in {self.folder}" if self.folder else ""
        return (", ".join(self.patterns) or "nothing") + where


_EVERYTHING = Bound(("**",))


def is_held_to(bounds: Sequence[Bound], wider: Bound) -> bool:
    return any(each.is_within(wider) for each in bounds or [_EVERYTHING])


def bounds_of(site: Site) -> list[Bound]:
    """Every `writes` that holds for the step, outermost first."""
    stated = ((each.patterns, unparse(each.cwd)) for each in site.inherited.writes)
    if site.inherited.starts_elsewhere:
        return [Bound(patterns, folder) for patterns, folder in stated]
    return [_from_top(patterns, folder) for patterns, folder in stated]


def lifting_patterns(
    bounds: Sequence[Bound], pipeline: model.Pipeline | None = None
) -> list[str]:
    """Those that name a protected path, and so let an agent change it."""
    paths = model.files_of(pipeline) if pipeline else []
    files = {path.name.casefold() for path in paths}
    return [
        pattern
        for bound in bounds
        for pattern in bound.patterns
        if not pattern.startswith("!")
        and (
            _lifts_listed(pattern) or files.intersection(pattern.casefold().split("/"))
        )
    ]


def _lifts_listed(pattern: str) -> bool:
    plain = WriteBounds((_NOWHERE,))
    own = WriteBounds((_NOWHERE,), (write_bounds.Bound(_NOWHERE, (pattern,)),))
    listed = (each for patterns in PROTECTED.values() for each in patterns)
    examples = (path for each in (pattern, *listed) for path in _examples(each))
    paths = (_NOWHERE / path for path in examples if matches((pattern,), path))
    return any(plain.protection(p) and not own.protection(p) for p in paths)


def _from_top(patterns: tuple[str, ...], folder: str) -> Bound:
    """With a plain folder below the pipeline's put in front of each pattern."""
    below = posixpath.normpath(folder)
    if below == ".":
        return Bound(patterns)
    if below.startswith(("/", "..")) or not re.fullmatch(r"[\w ./-]+", below):
        return Bound(patterns, folder)
    moved = []
    for pattern in patterns:
        sign = "!" if pattern.startswith("!") else ""
        path = _anchored(pattern.removeprefix("!"))
        moved.append(f"{sign}{below}/{path}")
    return Bound(tuple(moved))


def _anchored(pattern: str) -> str:
    """As from the top: one with no slash in it matches at any depth."""
    is_anchored = "/" in pattern.rstrip("/") or pattern == "**"
    return pattern.lstrip("/") if is_anchored else f"**/{pattern}"


def _is_allowed(pattern: str, later: Sequence[str], wider: Sequence[str]) -> bool:
    """Whether `wider` allows what is left of a pattern after the `later` exceptions."""
    exceptions = [each[1:] for each in later if each.startswith("!")]
    for other in reversed(wider):
        if not other.startswith("!"):
            if _covers(other, pattern):
                return True
        elif not _are_apart(other[1:], pattern) and not any(
            _covers(each, other[1:]) for each in exceptions
        ):
            return False
    return False


def _covers(wide: str, narrow: str) -> bool:
    if wide == narrow:
        return True
    # These could match an example's name, and not every name that it stands for.
    is_open = _WILDCARD.search(_anchored(narrow)) or narrow.endswith("/")
    if is_open and re.search(r"[?[]", wide):
        return False
    widened = re.sub(r"(?<!\\)\[[^]]+\]", "?", narrow)
    examples = [path for path in _examples(widened) if matches((widened,), path)]
    return bool(examples) and all(matches((wide,), path) for path in examples)


def _are_apart(one: str, other: str) -> bool:
    """Whether they begin with different folders or files."""
    for names in zip(*(_anchored(p).split("/") for p in (one, other)), strict=False):
        if not all(names) or any(map(_WILDCARD.search, names)):
            return False
        if names[0] != names[1]:
            return True
    return False


def _examples(pattern: str) -> Iterator[PurePath]:
    """Paths that it may match: shallow and deep, and inside a folder."""
    parts = _anchored(pattern).rstrip("/").split("/")
    for depth, inside in product((0, 1, 9), (0, 1, 9)):
        names = [
            name
            for part in parts
            for name in ([_ANY] * depth if part == "**" else [_filled(part)])
        ]
        if names and all(name not in ("", ".", "..") for name in names):
            yield PurePath(*names, *[_ANY] * inside)


def _filled(part: str) -> str:
    return _WILDCARD.sub(lambda found: found[1] or _ANY, part)
