"""The folder that a step works in, and the environment of its programs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file
from squadron_gen.common.key_files import KeyFileGuard, KeyFiles
from squadron_gen.common.processes import ProcessResult, run_directly, run_process
from squadron_gen.common.settings import get_setting
from squadron_gen.lifecycle.run_start import RunStart

# Long, because a commit hook may run a project's whole test suite.
_TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class Workspace:
    """`folder` is absolute. `env` is the whole environment, not additions to it."""

    folder: Path
    env: Mapping[str, str] = field(repr=False)
    # The run that works here, which its commits name.
    run_id: str = ""
    # Told of what is left out or assumed along the way. Checks before a run are silent.
    warn: Callable[[str], None] = field(default=lambda _: None, repr=False)
    # By name, the values that no commit may add.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    # What the run's change is measured from. Read it with `run_change.start_of`.
    start: RunStart | None = None

    def at(self, folder: Path) -> "Workspace":
        return replace(self, folder=folder)

    def with_env(self, **variables: str) -> "Workspace":
        return replace(self, env={**self.env, **variables})

    def path(self, name: str) -> Path:
        return self.folder / os.path.expanduser(name)

    def read(self, name: str) -> str:
        return read_file(self.path(name))

    def hides(self, name: str) -> bool:
        """Whether it is a key file, or a link to one, which no model is shown."""
        return self._key_files.hides(self.path(name))

    @cached_property
    def _key_files(self) -> KeyFileGuard:
        return KeyFileGuard(KeyFiles.load(self.folder), self.folder)

    def read_for_model(self, name: str) -> str:
        if self.hides(name):
            raise UserError(f"{name} may hold keys, so no model is shown it")
        return self.read(name)

    def exists(self, name: str) -> bool:
        # Unlike Path.exists, this answers no for text that cannot be a file's name.
        return os.path.exists(self.path(name))

    def setting(self, name: str) -> str | int | None:
        return get_setting(name, self.folder)

    def run(self, argv: Sequence[str], stdin: str = "") -> ProcessResult:
        self._require_folder()
        return run_process(
            argv, cwd=self.folder, env=self.env, timeout=_TIMEOUT_SECONDS, stdin=stdin
        )

    def run_directly(self, argv: Sequence[str], stdin: str = "") -> ProcessResult:
        self._require_folder()
        return run_directly(argv, cwd=self.folder, env=self.env, stdin=stdin)

    def _require_folder(self) -> None:
        if not self.folder.is_dir():
            raise UserError(f"{self.folder} is not a folder")
