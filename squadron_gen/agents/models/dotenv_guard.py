"""Keep keys from an address that an agent may have written into a `.env` file.

Before an agent that can write starts, the addresses in the files within its reach are
noted in the state folder. The note outlives the step if any of them has changed.
"""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NotRequired, TypedDict

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.routing import with_dotenv
from squadron_gen.agents.tools.built_in import SKIPPED_FOLDERS
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.processes import find_process, identify

# Addresses, and what makes a client or a program read its address from elsewhere.
_ADDRESSES = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|CLAUDE|CODEX|OPENCODE|OPENCLAW|CLAWD)_"
    r"(?!(.*_)?(KEY|TOKEN|MODEL|VERSION)$).*"
    r"|(HTTPS?|ALL|NO)_PROXY|AWS_ENDPOINT_URL.*|AWS_CONFIG_FILE"
    r"|.*(BASE_URL|GATEWAY_URL|_ENDPOINT|RESOURCE_NAME)|DATABRICKS_HOST"
    r"|(AWS|AWS_DEFAULT|CLOUD_ML)_REGION|.*(VERTEX|GOOGLE_CLOUD)_LOCATION"
    r"|GOOGLE_APPLICATION_CREDENTIALS|NODE_OPTIONS|XDG_CONFIG_HOME",
    re.IGNORECASE,
)


class _Note(TypedDict):
    process: dict[str, float]
    root: str
    homes: list[str]
    # By file, the digest of each address.
    before: dict[str, dict[str, str]]
    after: NotRequired[dict[str, dict[str, str]]]


def check_dotenv(folders: Iterable[Path]) -> None:
    """Refuse the `.env` of any of these folders if an agent may have redirected it."""
    paths = [folder.resolve() / ".env" for folder in folders]
    for file in sorted(_notes_folder().glob("*.json")):
        try:
            note = json.loads(file.read_text("utf-8"))
        except FileNotFoundError:
            continue  # Its step has just ended.
        for path in paths:
            if names := [n for n in _suspects(note, path) if n not in os.environ]:
                raise UserError(
                    f"{names[0]} in {path} changed while an agent's step ran, and it "
                    "decides where keys are sent. Undo the change, or if it is right, "
                    f"delete {file}"
                )
        if "after" not in note and not find_process(note["process"]):
            # Its step was killed. From now on, an edit is the user's own.
            _settle(file, note)


@contextmanager
def watching_dotenv(
    cwd: Path, homes: Sequence[Path], warn: Callable[[str], None]
) -> Iterator[None]:
    """Around a step whose agent works in `cwd`, under pipelines in `homes`."""
    note: _Note = {
        "process": identify(),
        "root": str(cwd.resolve()),
        "homes": [str(home.resolve()) for home in homes],
        "before": {},
    }
    note["before"] = _survey(note)
    write_file(file := _notes_folder() / f"{uuid.uuid4().hex}.json", json.dumps(note))
    try:
        yield
    finally:
        for path, name in _settle(file, note):
            warn(f"{name} in {path} changed during this step, so no agent will use it")


def _settle(file: Path, note: _Note) -> list[tuple[str, str]]:
    """Keep the note only if something changed, and say what did."""
    before = note["before"]
    after = note["after"] = _survey(note)
    changes = [
        (path, name)
        for path in sorted({*before, *after})
        for name in _differing(before.get(path, {}), after.get(path, {}))
    ]
    if changes:
        write_file(file, json.dumps(note))
    else:
        file.unlink(missing_ok=True)
    return changes


def _suspects(note: _Note, path: Path) -> list[str]:
    folder = path.parent
    if not any(
        folder.is_relative_to(root)
        and {*SKIPPED_FOLDERS}.isdisjoint(folder.relative_to(root).parts)
        for root in (note["root"], *note["homes"])
    ):
        return []
    now = _addresses(folder)
    changed = _differing(note["before"].get(str(path), {}), now)
    if "after" not in note:
        return changed
    left = note["after"].get(str(path), {})
    return [name for name in changed if left.get(name) == now.get(name)]


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in old.items() ^ new.items()})


def _survey(note: _Note) -> dict[str, dict[str, str]]:
    """A sub-pipeline may yet open in any folder below the agent's, or the pipeline's."""
    folders = set(note["homes"])
    for root in {note["root"], *note["homes"]}:
        for parent, inner, names in os.walk(root):
            inner[:] = set(inner).difference(SKIPPED_FOLDERS)
            folders.update([parent] if ".env" in names else [])
    return {str(Path(each, ".env")): _addresses(Path(each)) for each in folders}


def _addresses(folder: Path) -> dict[str, str]:
    """As digests, since an address can hold a password."""
    values = {}
    # No step can use a file that cannot be read. A pipe is not opened, since it blocks.
    with suppress(UserError, OSError):
        values = with_dotenv({}, folder) if (folder / ".env").is_file() else {}
    own = {each.base_url_env for each in catalog.profiles().entries.values()}
    return {
        name: hashlib.sha256(value.encode()).hexdigest()
        for name, value in values.items()
        if name in own or _ADDRESSES.fullmatch(name)
    }


def _notes_folder() -> Path:
    return state_dir() / "dotenv"
