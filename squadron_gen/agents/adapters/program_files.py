"""Decide which files an agent program may read by itself, below `full`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.sandbox_layout import private_paths
from squadron_gen.agents.tools.sandbox_limits import real_path
from squadron_gen.common.files import decode_text
from squadron_gen.common.key_files import KeyFileGuard

# As in `@AGENTS.md`, by which one file of instructions takes in another.
IMPORT = re.compile(r"(?<!\S)@([\w.~/-]*\w)")


class ProgramFiles:
    """The project that a request works in, less its key files."""

    def __init__(self, request: Request) -> None:
        self._request, self.view = request, request.project_files
        self.cwd = request.cwd.resolve()
        around = (self.cwd, *self.cwd.parents)
        self.top = next((each for each in around if (each / ".git").exists()), self.cwd)
        # From the top of the repository down to the working folder.
        self.folders = [each for each in around if each.is_relative_to(self.top)][::-1]
        self._guard = KeyFileGuard(request.key_files, self.cwd)

    def hidden(self, folder: Path) -> list[Path]:
        """The key files in `folder`, and the real files behind those that are links."""
        found = [*self._request.key_files.find(folder), *private_paths(self._request)]
        paths = {each for path in found for each in (path, real_path(path))}
        inside = (path for path in paths if folder in path.parents and path.exists())
        return sorted(path for path in inside if not self.cwd.is_relative_to(path))

    def is_key_file(self, path: Path) -> bool:
        return self._guard.hides(path)

    def may_read(self, path: Path) -> bool:
        """A file that the project's settings name can be a link to anywhere."""
        real = real_path(path)
        if real in self._request.key_files.allowed:
            return True
        return real.is_relative_to(self.top) and not self.is_key_file(path)

    def named(self, patterns: Sequence[str]) -> Iterator[Path]:
        """The files that match in the working folder, and in the folders above it."""
        for folder in self.folders:
            for pattern in patterns:
                yield from filter(Path.is_file, sorted(folder.glob(pattern)))

    def in_view(self, patterns: Sequence[str]) -> Iterator[Path]:
        """As `named`, for the files that we read on the program's behalf."""
        for folder in self.folders:
            for pattern in patterns:
                yield from self.view.glob(folder, pattern)

    def admits(self, path: Path) -> bool:
        """As `may_read`, for a file whose absence the user should hear of."""
        if not (is_readable := self.may_read(path)):
            self._request.warn(
                f"the agent is not given {path}, which leads to a key file or out of "
                "the project; name it in `allowKeyFiles` if the agent needs it"
            )
        return is_readable

    def instructions(self, patterns: Sequence[str], users: Sequence[Path] = ()) -> str:
        """The project's standing instructions, after the user's own in `users`."""
        texts: dict[Path, str] = {}

        def add(path: Path, is_users: bool) -> None:
            real = self.view.real(path)
            if real in texts or not self.view.is_file(path):
                return
            source = real if self.view.differs(path) else path
            is_trusted = is_users and not self.is_key_file(source)
            if not (is_trusted or self.admits(source)):
                return
            text = decode_text(self.view.read_bytes(path))
            texts[real] = f"Instructions from {path}:\n\n{text}"
            for name in IMPORT.findall(text):
                add(path.parent / self._with_home(name), is_users)

        for path in users:
            add(path, is_users=True)
        for path in self.in_view(patterns):
            add(path, is_users=False)
        return self._request.mask("\n\n".join(texts.values()))

    def _with_home(self, name: str) -> Path:
        home = self._request.env.get("HOME") or Path.home()
        return Path(home, name[2:]) if name.startswith("~/") else Path(name)
