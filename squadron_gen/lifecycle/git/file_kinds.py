"""Tell lock files, binaries and scratch files from those that a person would read."""

import codecs
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

_LOCK_FILES = (
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock"),
    *("pylock.toml", "pylock.*.toml", "conda-lock.yml"),
    *("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"),
    *("bun.lock", "deno.lock", "Cargo.lock", "go.sum", "go.work.sum", "Gemfile.lock"),
    *("composer.lock", "mix.lock", "pubspec.lock", "Podfile.lock", "Package.resolved"),
    *("packages.lock.json", "gradle.lockfile", "flake.lock", ".terraform.lock.hcl"),
)
# What a program reads as source is text, whatever else has been put into it.
_SOURCE_NAME = re.compile(
    r"\.(pyi?|pth|[cm]?[jt]sx?|rs|rb|go|java|kts?|cs|[ch](pp|xx)?|cc|php|p[lm]|lua|sql"
    r"|(ba|z)?sh|ps1|bat|cmd|ya?ml|toml|json|ini|cfg|xml|html?|css|md|txt)\Z"
    r"|\A(Makefile|Dockerfile)\Z",
    re.IGNORECASE,
)
# What an editor, a file browser or a run of the tests leaves beside the files.
_SCRATCH = re.compile(
    r"(\A|/)(\.DS_Store|\.coverage|\.[^/]+\.sw[a-p]|\.#[^/]+|__pycache__/[^/]+\.pyc)\Z"
)
_CACHE = re.compile(r"(\A|/)(__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis)/")
# Compiled code, and the archives and pickles from which code is loaded.
_COMPILED_NAME = re.compile(
    r"\.(py[cod]|so(\.\d+)*|dylib|dll|exe|node|[oa]|rlib|class|jar|wasm|beam"
    r"|whl|egg|gem|zip|t?gz|pkl|pickle)\Z",
    re.IGNORECASE,
)
_UNREADABLE = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f\x7f\ufffd]")
_SAMPLE_BYTES = 64_000
# Compressed data has about half, and text with a stray byte or an old encoding far less.
_MOST_UNREADABLE = 0.2


def is_lock_file(path: str) -> bool:
    name = PurePosixPath(path).name
    return any(fnmatchcase(name, pattern) for pattern in _LOCK_FILES)


def is_scratch_file(path: str) -> bool:
    """One that comes of looking at the work, or of trying it."""
    return bool(_SCRATCH.search(path))


def is_cache(path: str) -> bool:
    """One that a tool makes again by itself, so that nobody misses it."""
    return is_scratch_file(path) or bool(_CACHE.search(path))


def may_be_run(file: Path) -> bool:
    """Whether it is a program or source of some kind, unlike a picture or a font."""
    if os.access(file, os.X_OK) or _COMPILED_NAME.search(file.name):
        return True
    with file.open("rb") as opened:
        return not is_binary(file.name, opened.read(_SAMPLE_BYTES))


def is_binary(path: str, content: bytes) -> bool:
    """Git says so of any file with a NUL byte, or that `.gitattributes` marks."""
    sample = decoded(content[:_SAMPLE_BYTES])
    if sample.startswith("#!") or _SOURCE_NAME.search(PurePosixPath(path).name):
        return False
    return len(_UNREADABLE.findall(sample)) > _MOST_UNREADABLE * len(sample)


def decoded(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8", errors="replace")
