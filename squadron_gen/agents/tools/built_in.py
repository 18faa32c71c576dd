"""The tools that the SDK adapters give a model, confined to the working directory.

No file tool leaves the step's working folder, even through a link. Below
`permissions: full`, the step fails if its agent tries one of these:

- To change a key file that it did not write itself.
- To make a `.env`.
- To write inside `.git`, where a hook would give it a shell.

At every level, a known secret is shown as `***` in what a tool returns. No part of the
secret matches a search or an edit. A tool refuses to replace the secret in a file with
that `***`. The agent can edit the text around a secret, or remove it.
"""

import fnmatch
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import ClassVar, get_args

from pydantic import BaseModel, Field

from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.protocol import Permissions, Request
from squadron_gen.agents.tools.masked_text import MaskedLines
from squadron_gen.agents.tools.reading import LineSearch
from squadron_gen.agents.tools.sandbox import Sandbox
from squadron_gen.agents.tools.sandbox_layout import private_paths
from squadron_gen.agents.tools.sandbox_limits import Limits, real_path
from squadron_gen.agents.tools.shell_commands import ShellCommands
from squadron_gen.agents.tools.writing import AgentFiles
from squadron_gen.common.key_files import KeyFileGuard
from squadron_gen.common.values import Json
from squadron_gen.common.write_bounds import WriteBounds

_MOST_CHARACTERS = 100_000
MOST_FOUND_CHARACTERS = 90_000
MOST_PATHS = 2_000
SEARCH_SECONDS = 60
SKIPPED_FOLDERS = (".git", ".venv", "node_modules", "__pycache__")
_LEVELS: tuple[Permissions, ...] = get_args(Permissions)
_MORE = "[More are left out]"
_SANDBOXED_SHELL = (
    "Run a command with /bin/sh in the working directory, in a sandbox with {network}. "
    "It can write only there and in /tmp. Git's own files are read-only, so you cannot "
    "commit, and files of keys such as .env read as empty. All that a command starts "
    "ends with it."
)


class _Forbidden(ValueError):
    """The call asks for more than the step allows."""


@dataclass(frozen=True)
class ToolFolder:
    """Where tools act, for how long, and with what leave."""

    request: Request
    seconds_left: Callable[[], float]

    @cached_property
    def root(self) -> Path:
        return self.request.cwd.resolve()

    @cached_property
    def commands(self) -> ShellCommands | Sandbox:
        is_sandboxed = self.request.permissions == "sandboxed"
        kind = Sandbox if is_sandboxed else ShellCommands
        return kind(self.request, self.seconds_left)

    @cached_property
    def masked(self) -> MaskedLines:
        return MaskedLines(self.request.mask)

    @cached_property
    def files(self) -> AgentFiles:
        return AgentFiles(self.masked, self.request.mask)

    @cached_property
    def _key_files(self) -> KeyFileGuard:
        return KeyFileGuard(self.request.key_files, self.root)

    @cached_property
    def _writes(self) -> WriteBounds:
        return self.request.writes or WriteBounds.of(self.root)

    def limits(self) -> Limits:
        """The file tools reach no more than a sandboxed shell does."""
        if isinstance(self.commands, Sandbox):
            return self.commands.limits()
        limits = Limits(self.root)
        if self.request.permissions != "full":
            for path in private_paths(self.request):
                limits.hide(path)
        return limits

    def _hides(self, path: Path, limits: Limits) -> bool:
        """Whether the agent is kept from what the path leads to."""
        if self.request.permissions == "full":
            return False
        return limits.hides(real_path(path)) or self._key_files.hides(path)

    def readable(
        self, folder: Path, on_error: Callable[[OSError], None]
    ) -> Iterator[Path]:
        """The plain files below `folder` that the agent may read."""
        limits, is_full = self.limits(), self.request.permissions == "full"
        for path in self.walk(folder, limits, on_error):
            if path.is_symlink() or not path.is_file() or path in limits.hidden:
                continue
            if is_full or not self._key_files.hides_real(path):
                yield path

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """The real path, with every link followed, if the agent may use it."""
        real = real_path(self.root / path)
        if not real.is_relative_to(self.root):
            raise _Forbidden(f"{path} is outside the working directory")
        if writing:
            self._check_writable(path, real)
        limits = self.limits()
        # A key file that the agent makes holds nothing that it does not know.
        is_own = (writing and not real.exists()) or self.files.is_own(real)
        if not is_own and self._hides(self.root / path, limits):
            raise _Forbidden(
                f"{path} is hidden, as it may hold keys. A step that needs such a file "
                "names it in `allowKeyFiles`"
            )
        if writing and limits.protects(real):
            raise _Forbidden(f"{path} is read-only in this step")
        return real

    def _check_writable(self, path: str, real: Path) -> None:
        if self.request.permissions != "full":
            parts = [part.casefold() for part in real.relative_to(self.root).parts]
            # Git runs what its hooks and settings name, which would amount to a shell.
            if ".git" in parts:
                raise _Forbidden(f"{path} is one of Git's own files")
            if parts[-1:] == [".env"]:
                raise _Forbidden(f"{path} says where keys are sent")
        if reason := self._writes.refusal(real):
            # The step goes on, since the agent can do its work within the bounds.
            raise ValueError(f"Nothing was written: {path} {reason}")

    def file(self, path: str, *, writing: bool = False) -> Path:
        """As `locate`, for a file. Opening a pipe or a device could block forever."""
        real = self.locate(path, writing=writing)
        if real.exists() and not real.is_file():
            raise ValueError(f"{path} is not a file")
        return real

    def walk(
        self, folder: Path, limits: Limits, on_error: Callable[[OSError], None] | None
    ) -> Iterator[Path]:
        """All but the folders below `folder`, in order. No link is followed."""
        for parent, folders, names in os.walk(folder, onerror=on_error):
            if self.seconds_left() <= 0 or self.request.should_stop():
                raise TimeoutError("it was interrupted")
            wanted = sorted(set(folders).difference(SKIPPED_FOLDERS))
            folders[:] = [n for n in wanted if Path(parent, n) not in limits.hidden]
            yield from (Path(parent, name) for name in sorted(names))


class Tool(BaseModel, ABC):
    """A call's arguments. The docstring is the description that the model reads."""

    needs: ClassVar[Permissions] = "read-only"

    @abstractmethod
    def use(self, workspace: ToolFolder) -> str:
        """Do it, and say what came of it."""


class Read(Tool):
    """Read a text file. A long file comes in parts: pass `line` to go on."""

    path: str
    line: int = Field(1, ge=1, description="The first line to give")

    def use(self, workspace: ToolFolder) -> str:
        return workspace.files.read(workspace.file(self.path), self.path, self.line)


class List(Tool):
    """List a folder, or with `pattern` every file below it whose path matches."""

    path: str = "."
    pattern: str = Field("", description="A wildcard pattern such as *.py")

    def use(self, workspace: ToolFolder) -> str:
        folder = workspace.locate(self.path)
        if self.pattern:
            names = list(islice(self._matches(folder, workspace), MOST_PATHS + 1))
        else:
            names = sorted(p.name + "/" * p.is_dir() for p in folder.iterdir())
        more = [_MORE] if len(names) > MOST_PATHS else []
        return "\n".join(names[:MOST_PATHS] + more)

    def _matches(self, folder: Path, workspace: ToolFolder) -> Iterator[str]:
        # A star crosses folders here, so the usual `**/` adds nothing.
        pattern = self.pattern.replace("**/", "*")
        for path in workspace.walk(folder, workspace.limits(), None):
            spellings = (path.name, str(path.relative_to(folder)))
            if fnmatch.filter(spellings, pattern):
                yield str(path.relative_to(workspace.root))


class Search(Tool):
    """Find the lines that match a Perl-style regular expression, in a file or folder."""

    pattern: str
    path: str = "."

    def use(self, workspace: ToolFolder) -> str:
        deadline = time.monotonic() + min(SEARCH_SECONDS, workspace.seconds_left())

        def seconds_left() -> float:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            return left

        search = LineSearch(self.pattern, workspace.masked.show, seconds_left)
        found: list[str] = []
        size = 0
        try:
            for line in self._matches(search, workspace):
                if (size := size + len(line) + 1) > MOST_FOUND_CHARACTERS:
                    found.append(_MORE)
                    break
                found.append(line)
        except TimeoutError:
            search.gaps.insert(0, "the time ran out")
        if gaps := "; ".join(search.gaps):
            found.append(f"[Not everything was searched: {excerpt(gaps)}]")
        return "\n".join(found)

    def _matches(self, search: LineSearch, workspace: ToolFolder) -> Iterator[str]:
        root, place = workspace.root, workspace.locate(self.path)
        if not (place.is_dir() or place.is_file()):
            raise ValueError(f"there is no file or folder {self.path}")

        def note(error: OSError) -> None:
            search.gaps.append(str(error))

        for path in workspace.readable(place, note) if place.is_dir() else [place]:
            try:
                yield from search.matches(path, str(path.relative_to(root)))
            except (PermissionError, FileNotFoundError) as error:
                note(error)


class Edit(Tool):
    """Replace text that occurs exactly once in a file."""

    needs = "edit"
    path: str
    old: str = Field(min_length=1)
    new: str

    def use(self, workspace: ToolFolder) -> str:
        path = workspace.file(self.path, writing=True)
        workspace.files.edit(path, self.path, self.old, self.new)
        return f"Edited {self.path}"


class Write(Tool):
    """Create a file, with its folders, or replace one that you have read whole."""

    needs = "edit"
    path: str
    content: str

    def use(self, workspace: ToolFolder) -> str:
        path = workspace.file(self.path, writing=True)
        workspace.files.write(path, self.path, self.content)
        return f"Wrote {self.path}"


class Shell(Tool):
    """Run a command with /bin/sh in the working directory. One that ends in & runs on
    until your final reply."""

    needs = "sandboxed"
    command: str
    seconds: float = Field(300, gt=0, description="How long it may take")

    def use(self, workspace: ToolFolder) -> str:
        return workspace.commands.run(self.command, self.seconds)


TOOLS: dict[str, type[Tool]] = {
    tool.__name__.lower(): tool for tool in (Read, List, Search, Edit, Write, Shell)
}


@dataclass(frozen=True)
class ToolResult:
    """What a model is told of its call. `refused` names a change that was denied."""

    text: str
    failed: bool = False
    refused: str | None = None


def offered_tools(request: Request) -> Iterator[tuple[str, str, Json]]:
    """The name, description and argument schema of each tool that the step allows."""
    for name, tool in TOOLS.items():
        if request.tool_use and _allows(request.permissions, tool):
            schema = tool.model_json_schema()
            description = schema.pop("description")
            if tool is Shell and request.permissions == "sandboxed":
                hosts = ", ".join(request.network)
                network = f"no network but {hosts}" if hosts else "no network"
                description = _SANDBOXED_SHELL.format(network=network)
            yield name, description, schema


def use_tool(name: str, arguments: str, workspace: ToolFolder) -> ToolResult:
    """Carry out a call whose arguments are JSON text. A mistake is told, not raised."""
    if (tool := TOOLS.get(name)) is None:
        return ToolResult(f"There is no tool called {name}", failed=True)
    label = name
    try:
        call = tool.model_validate_json(arguments or "{}")
        subject = getattr(call, "path", None) or getattr(call, "command", "")
        label = f"{name} {subject}"
        workspace.request.log(excerpt(label, 200))
        if not _allows(workspace.request.permissions, tool):
            raise _Forbidden(f"This step may not use {name}")
        # Masked before it is cut to size, or the start of a secret could be left.
        return ToolResult(fit_for_model(workspace.masked.show(call.use(workspace))))
    except _Forbidden as error:
        return ToolResult(
            str(error), True, None if tool.needs == "read-only" else label
        )
    except (ValueError, OSError) as error:
        return ToolResult(excerpt(workspace.request.mask(str(error))), failed=True)


def fit_for_model(text: str) -> str:
    """A result that is neither empty nor too long."""
    # A file's name need not be UTF-8, and a request has to be.
    text = text.encode(errors="replace").decode()
    if len(text) > _MOST_CHARACTERS:
        text = excerpt(text, _MOST_CHARACTERS)
    return text if text.strip() else "[Nothing]"


def _allows(permissions: Permissions, tool: type[Tool]) -> bool:
    return _LEVELS.index(permissions) >= _LEVELS.index(tool.needs)
