"""Tell by its name whether a file is likely to hold keys."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

PATTERNS = (
    ".env",
    ".env.*",
    ".env[-_~]*",
    "*.env",
    ".envrc",
    ".envrc.*",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
)
# As in `.env.example` and `sample.env`, which show the names without the values.
_HARMLESS = {"example", "sample", "template", "dist", "defaults", "schema"}


def holds_keys(path: str) -> bool:
    name = PurePosixPath(path).name.lower()
    is_named = any(fnmatchcase(name, pattern) for pattern in PATTERNS)
    words = re.sub(r"\A\.env[-_]", ".env.", name).split(".")
    return is_named and _HARMLESS.isdisjoint(words)
