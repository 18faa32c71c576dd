"""The tools that the SDK adapters give a model, confined to the working directory."""

import fnmatch
import os
import re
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
from squadron_gen.agents.tools.sandbox import Sandbox
from squadron_gen.agents.tools.sandbox_limits import Limits
from squadron_gen.agents.tools.shell_commands import ShellCommands
from squadron_gen.common.processes import ProcessResult, run_process
from squadron_gen.common.values import Json

_MOST_CHARACTERS = 100_000
_MOST_PATHS = 2_000
_SEARCH_SECONDS = 60
SKIPPED_FOLDERS = (".git", ".venv", "node_modules", "__pycache__")
_LEVELS: tuple[Permissions, ...] = get_args(Permissions)
_LINE_END = re.compile(rb"\r?\n")
_NOT_UTF8 = "\n[Each \ufffd stands for a byte that is not UTF-8]"
_SANDBOXED_SHELL = (
    "Run a command with /bin/sh in the working directory, in a sandbox with no network. "
    "It can write only there and in /tmp. Git's own files are read-only, so you cannot "
    "commit, and .env files read as empty. All that a command starts ends with it."
)


class _Forbidden(ValueError):
    """The call asks for more than the step allows."""


@dataclass(frozen=True)
class ToolFolder:
    """Where tools act, for how long, and with what leave."""

    request: Request
    seconds_left: Callable[[], float]

    @property
    def root(self) -> Path:
        return self.request.cwd.resolve()

    @cached_property
    def commands(self) -> ShellCommands | Sandbox:
        is_sandboxed = self.request.permissions == "sandboxed"
        kind = Sandbox if is_sandboxed else ShellCommands
        return kind(self.request, self.seconds_left)

    def limits(self) -> Limits:
        """The file tools reach no more than a sandboxed shell does."""
        if isinstance(self.commands, Sandbox):
            return self.commands.limits()
        return Limits(self.root)

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """The real path, with every link followed, if it is inside."""
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise _Forbidden(f"{path} is outside the working directory")
        parts = [part.casefold() for part in real.relative_to(self.root).parts]
        # Git runs what its hooks and settings name, which would amount to a shell.
        if writing and ".git" in parts and self.request.permissions != "full":
            raise _Forbidden(f"{path} is one of Git's own files")
        if writing and parts[-1:] == [".env"] and self.request.permissions != "full":
            raise _Forbidden(f"{path} says where keys are sent")
        if (limits := self.limits()).hides(real):
            raise _Forbidden(f"{path} is hidden from the sandbox, as it may hold keys")
        if writing and limits.protects(real):
            raise _Forbidden(f"{path} is read-only in the sandbox")
        return real

    def file(self, path: str, *, writing: bool = False) -> Path:
        """As `locate`, for a file. Opening a pipe or a device could block forever."""
        real = self.locate(path, writing=writing)
        if real.exists() and not real.is_file():
            raise ValueError(f"{path} is not a file")
        return real

    def grep(self, arguments: list[str], locale: str) -> ProcessResult:
        if isinstance(self.commands, Sandbox):
            argv = ["env", f"LC_ALL={locale}", "grep", *arguments]
            return self.commands.start(argv, _SEARCH_SECONDS, self.limits())
        return run_process(
            ["grep", *arguments],
            cwd=self.root,
            env={**self.request.env, "LC_ALL": locale},
            timeout=min(_SEARCH_SECONDS, self.seconds_left()),
            should_stop=self.request.should_stop,
        )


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
        path = workspace.file(self.path)
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            for _ in islice(file, self.line - 1):
                pass
            lines = file.readlines(_MOST_CHARACTERS // 2)
            more = (
                f"\n[More from line {self.line + len(lines)}]" if file.read(1) else ""
            )
        text = "".join(lines)
        return text + _NOT_UTF8 * ("\ufffd" in text) + more


class List(Tool):
    """List a folder, or with `pattern` every file below it whose path matches."""

    path: str = "."
    pattern: str = Field("", description="A wildcard pattern such as *.py")

    def use(self, workspace: ToolFolder) -> str:
        folder = workspace.locate(self.path)
        if self.pattern:
            names = list(islice(self._matches(folder, workspace), _MOST_PATHS + 1))
        else:
            names = sorted(p.name + "/" * p.is_dir() for p in folder.iterdir())
        more = ["[More are left out]"] if len(names) > _MOST_PATHS else []
        return "\n".join(names[:_MOST_PATHS] + more)

    def _matches(self, folder: Path, workspace: ToolFolder) -> Iterator[str]:
        # A star crosses folders here, so the usual `**/` adds nothing.
        pattern, hidden = self.pattern.replace("**/", "*"), workspace.limits().hidden
        for parent, folders, names in os.walk(folder):
            if workspace.seconds_left() <= 0 or workspace.request.should_stop():
                raise ValueError("the listing was interrupted")
            folders[:] = sorted(set(folders).difference(SKIPPED_FOLDERS))
            folders[:] = [name for name in folders if Path(parent, name) not in hidden]
            for path in (Path(parent, name) for name in sorted(names)):
                spellings = (path.name, str(path.relative_to(folder)))
                if fnmatch.filter(spellings, pattern):
                    yield str(path.relative_to(workspace.root))


class Search(Tool):
    """Find the lines that match an extended regular expression, in a file or folder."""

    pattern: str
    path: str = "."

    def use(self, workspace: ToolFolder) -> str:
        place = workspace.locate(self.path).relative_to(workspace.root)
        skipped = [f"--exclude-dir={name}" for name in SKIPPED_FOLDERS]
        # With -r, unlike -R, grep follows no link that it comes across.
        options = ["-rnHE", "--devices=skip", *skipped]
        # To grep, the CR of a CRLF is part of the line.
        pattern = re.sub(r"(?<!\\)\$(?=$|[|)])", "\r?$", self.pattern)
        arguments = [*options, "-e", pattern, "--", f"./{place}"]
        # Only in C does it show lines that are not UTF-8, and only in UTF-8 is é a letter.
        first = workspace.grep(["-I", *arguments], "C.UTF-8")
        second = workspace.grep(arguments, "C")
        binaries = re.findall(".*: binary file matches", second.stderr)
        lines = [*first.stdout.split("\n"), *second.stdout.split("\n"), *binaries]
        found = "\n".join(filter(None, dict.fromkeys(lines)))
        if first.exit_code in (0, 1):
            return found
        cause = first.stderr.strip() or f"the search ended early: {first.ending}"
        if not found:
            raise ValueError(cause)
        return f"{found}\n[Not everything was searched: {excerpt(cause)}]"


class Edit(Tool):
    """Replace text that occurs exactly once in a file."""

    needs = "edit"
    path: str
    old: str = Field(min_length=1)
    new: str

    def use(self, workspace: ToolFolder) -> str:
        path = workspace.file(self.path, writing=True)
        # Bytes, so that line endings and the encoding of the rest stay as they are.
        content, old, new = path.read_bytes(), self.old.encode(), self.new.encode()
        is_utf8 = content.decode(errors="replace").encode() == content
        if not (is_utf8 or (old + new).isascii()):
            raise ValueError(f"{self.path} is not UTF-8, so edit only its ASCII parts")
        # A model writes LF whatever the file has.
        pattern = re.escape(old)
        if b"\r" not in old + new:
            pattern = rb"\r?\n".join(map(re.escape, old.split(b"\n")))
        found = list(re.finditer(pattern, content))
        if len(found) != 1:
            raise ValueError(
                f"`old` occurs {len(found)} times in {self.path}, not once"
            )
        start, end = found[0].span()
        ending = _LINE_END.search(content, start) or _LINE_END.search(content)
        if ending and not _sets_line_ends(old, new):
            new = new.replace(b"\n", ending[0])
        path.write_bytes(content[:start] + new + content[end:])
        return f"Edited {self.path}"


class Write(Tool):
    """Create a file, with its folders, or replace all that it holds."""

    needs = "edit"
    path: str
    content: str

    def use(self, workspace: ToolFolder) -> str:
        path, content = workspace.file(self.path, writing=True), self.content.encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.read_bytes() if path.exists() else b""
        if {*_LINE_END.findall(old)} == {b"\r\n"} and not _sets_line_ends(old, content):
            content = content.replace(b"\n", b"\r\n")
        path.write_bytes(content)
        return f"Wrote {self.path}"


class Shell(Tool):
    """Run a command with /bin/sh in the working directory. One that ends in & runs on
    until your final reply."""

    needs = "sandboxed"
    command: str
    seconds: float = Field(300, gt=0, description="How long it may take")

    def use(self, workspace: ToolFolder) -> str:
        return workspace.commands.run(self.command, self.seconds)


_TOOLS: dict[str, type[Tool]] = {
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
    for name, tool in _TOOLS.items():
        if request.tool_use and _allows(request.permissions, tool):
            schema = tool.model_json_schema()
            description = schema.pop("description")
            if tool is Shell and request.permissions == "sandboxed":
                description = _SANDBOXED_SHELL
            yield name, description, schema


def use_tool(name: str, arguments: str, workspace: ToolFolder) -> ToolResult:
    """Carry out a call whose arguments are JSON text. A mistake is told, not raised."""
    if (tool := _TOOLS.get(name)) is None:
        return ToolResult(f"There is no tool called {name}", failed=True)
    label = name
    try:
        call = tool.model_validate_json(arguments or "{}")
        subject = getattr(call, "path", None) or getattr(call, "command", "")
        label = f"{name} {subject}"
        workspace.request.log(excerpt(label, 200))
        if not _allows(workspace.request.permissions, tool):
            raise _Forbidden(f"This step may not use {name}")
        return ToolResult(fit_for_model(call.use(workspace)))
    except _Forbidden as error:
        return ToolResult(
            str(error), True, None if tool.needs == "read-only" else label
        )
    except (ValueError, OSError) as error:
        return ToolResult(excerpt(str(error)), failed=True)


def fit_for_model(text: str) -> str:
    """A result that is neither empty nor too long."""
    # A file's name need not be UTF-8, and a request has to be.
    text = text.encode(errors="replace").decode()
    if len(text) > _MOST_CHARACTERS:
        text = excerpt(text, _MOST_CHARACTERS)
    return text if text.strip() else "[Nothing]"


def _allows(permissions: Permissions, tool: type[Tool]) -> bool:
    return _LEVELS.index(permissions) >= _LEVELS.index(tool.needs)


def _sets_line_ends(old: bytes, new: bytes) -> bool:
    """Whether `new` spells them out, or changes nothing else."""
    return b"\r" in new or (old != new and old.replace(b"\r\n", b"\n") == new)
