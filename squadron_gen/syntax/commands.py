"""Find the simple commands of a shell script, and tell whether one of them ships.

Only the text is read, so the commands of a script file or a make target are not found.
A script that the shell would refuse is read as far as it makes sense.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

# A program's name, without its folder, and its arguments without their quotes.
Words: TypeAlias = tuple[str, ...]

_MAX_DEPTH = 40
_ERREXIT = re.compile(r"set ([-+])(?:[a-z]*e|o errexit)")
_REPORTS_FAILURE = re.compile(r"(exit|return) (?!0\Z).+|false|wait .+")


def simple_commands(
    script: str, variables: Mapping[str, str] | None = None
) -> list[Words]:
    """Every command that the script may run, inner ones before those around them.

    `sudo git -C site push` gives both itself and `("git", "push")`. An expansion stays
    as it is written, unless it is one of `variables`.
    """
    return _commands_in(script, variables or {}, depth=0)


def ships(script: str, variables: Mapping[str, str] | None = None) -> bool:
    """Whether the script may push, publish, or open or merge a pull request."""
    return any(map(is_shipping, simple_commands(script, variables)))


def checked_commands(script: str, *, errexit: bool) -> list[Words]:
    """The `simple_commands`, less those whose failure the script passes over.

    That is `a` in `a || true`, `a &` and `if a`, and without `errexit` in `a; b` and
    `a | b`. A later `exit 1`, `false` or `wait` is taken to report the failure.
    """
    parser = _Parser(script, {}, depth=0)
    parser.read_list()
    for command in parser.found:
        if setting := _ERREXIT.match(" ".join(command.words)):
            errexit = setting[1] == "-"
        command.errexit = errexit
    checked: list[Words] = []
    is_reported = is_passed_over = False
    for command in reversed(parser.found):
        is_last = command is parser.found[-1]
        if command.is_tested or command.ending in ("||", "&"):
            is_passed_over = True
        elif command.ending == "|":
            is_passed_over |= not command.errexit
        elif command.ending != "&&":
            is_passed_over = not (command.errexit or is_last)
        if is_reported or not is_passed_over:
            checked += _unwrapped(command.words, command.stdin, {}, depth=0)
        is_reported |= bool(_REPORTS_FAILURE.fullmatch(" ".join(command.words)))
    return checked


def _commands_in(script: str, variables: Mapping[str, str], depth: int) -> list[Words]:
    parser = _Parser(script, variables, depth)
    parser.read_list()
    return [
        words
        for command in parser.found
        for words in _unwrapped(command.words, command.stdin, variables, depth)
    ]


# Parsing

_WORD_END = " \t\r\n;&|()<>"
_ORDINARY = re.compile(r"""[^ \t\r\n;&|()<>'"`$\\]+""")
_REDIRECTION = re.compile(r"(?:\d*(<<<|<<-|<<|>>|[<>]&|<>|>\||[<>])|&>>?)[ \t]*")
_SEPARATOR = re.compile(r";;&?|;&|&&|\|\||\|&|[;&|()\n]")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[[^]]*\])?\+?=")
_SINGLE_QUOTED = re.compile(r"'([^']*)'?|\$'((?:[^'\\]|\\.)*)'?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`?", re.DOTALL)
_COMMENT = re.compile(r"#[^\n]*")
_TESTS = {"!", "if", "elif", "while", "until"}
_KEYWORDS = {*_TESTS, "{", "}", "then", "else", "fi", "do", "done", "coproc"}


class _Command:
    def __init__(self) -> None:
        self.words: list[str] = []
        # The text of its here-documents and here-strings.
        self.stdin = ""
        # The operator after it, or after the group that it ends.
        self.ending = ""
        # Whether it follows `if`, `!` or the like.
        self.is_tested = False
        self.errexit = False


class _HereDocument(NamedTuple):
    delimiter: str
    expands: bool
    strips_tabs: bool
    reader: _Command


class _Parser:
    def __init__(self, text: str, variables: Mapping[str, str], depth: int) -> None:
        self.text, self.variables, self.depth = text, variables, depth
        self.at = 0
        self.found: list[_Command] = []
        self.documents: list[_HereDocument] = []

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def skip(self, prefix: str) -> bool:
        is_next = self.text.startswith(prefix, self.at)
        self.at += len(prefix) * is_next
        return is_next

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def read_list(self, *, nested: bool = False) -> None:
        """Read commands to the end, or to the `)` that closes a nested list."""
        command = _Command()
        # Each "(" and "case" that is open. A case that awaits a pattern is "pattern".
        opened: list[str] = []
        while char := self.peek():
            if char in " \t\r":
                self.at += 1
            elif self.skip("\\\n") or self.take(_COMMENT):
                continue
            elif self.skip("<(") or self.skip(">("):
                self.read_nested()
            elif redirection := self.take(_REDIRECTION):
                self.read_target(redirection[1], command)
            elif command.words in ([], ["for"]) and self.skip("(("):
                self.read_arithmetic()
            elif separator := self.take(_SEPARATOR):
                if char == ")" and nested and not opened:
                    break
                _note_separator(separator[0], opened)
                self.finish(command)
                if self.found and char in "&|":
                    self.found[-1].ending = separator[0].replace("|&", "|")
                command = _Command()
                if char == "\n":
                    self.read_documents()
            else:
                start, word = self.at, self.read_word()
                written = self.text[start : self.at]
                command.is_tested |= not command.words and written in _TESTS
                _note_word(word, written, command.words, opened)
        self.finish(command)

    def finish(self, command: _Command) -> None:
        if command.words and command.words[0] not in ("for", "select", "case"):
            self.found.append(command)

    def read_nested(self) -> None:
        if self.depth < _MAX_DEPTH:
            self.depth += 1
            self.read_list(nested=True)
            self.depth -= 1

    def read_arithmetic(self) -> None:
        """Read past `))`. Inside, `<<` is a shift and starts no here-document."""
        level = 2
        while level and (char := self.peek()):
            level += {"(": 1, ")": -1}.get(char, 0)
            if self.skip("$(("):
                level += 2
            else:
                self.read_piece(quoted=True)

    def read_target(self, operator: str | None, command: _Command) -> None:
        start, word = self.at, self.read_word()
        if operator == "<<<":
            command.stdin += f"{word}\n"
        elif operator in ("<<", "<<-"):
            is_bare = word == self.text[start : self.at]
            document = _HereDocument(word, is_bare, operator == "<<-", command)
            self.documents.append(document)

    def read_documents(self) -> None:
        for document in self.documents:
            tabs = "\t*" if document.strips_tabs else ""
            last_line = rf"^{tabs}{re.escape(document.delimiter)}\r?$"
            end = re.compile(last_line, re.MULTILINE).search(self.text, self.at)
            body = self.text[self.at : end.start() if end else None]
            self.at = end.end() if end else len(self.text)
            if document.expands and self.depth < _MAX_DEPTH:
                inner = _Parser(body, self.variables, self.depth + 1)
                body = inner.read_quoted(closer="")
                self.found += inner.found
            document.reader.stdin += body
        self.documents = []

    def read_word(self) -> str:
        parts = []
        while (char := self.peek()) and char not in _WORD_END:
            if plain := self.take(_ORDINARY):
                parts.append(plain[0])
            elif literal := self.take(_SINGLE_QUOTED):
                parts.append(literal[1] or literal[2] or "")
            elif self.skip('"'):
                parts.append(self.read_quoted(closer='"'))
            else:
                parts.append(self.read_piece(quoted=False))
        return "".join(parts)

    def read_quoted(self, closer: str) -> str:
        parts = []
        while self.peek() not in (closer, ""):
            parts.append(self.read_piece(quoted=True))
        self.skip(closer)
        return "".join(parts)

    def read_piece(self, *, quoted: bool) -> str:
        """An escape, an expansion or one ordinary character."""
        start = self.at
        if self.skip("\\\n"):
            return ""
        if self.skip("\\"):
            escaped = self.peek()
            self.at += len(escaped)
            keeps_backslash = quoted and escaped not in '$`"\\'
            return f"\\{escaped}" if keeps_backslash else escaped
        if variable := self.take(_VARIABLE):
            return self.variables.get(variable[1] or variable[2], variable[0])
        if self.depth < _MAX_DEPTH:
            self.depth += 1
            self.read_expansion()
            self.depth -= 1
        self.at = max(self.at, start + 1)
        return self.text[start : self.at]

    def read_expansion(self) -> None:
        if self.skip("$(("):
            self.read_arithmetic()
        elif self.skip("$("):
            self.read_list(nested=True)
        elif self.skip("${"):
            self.read_quoted(closer="}")
        elif backticks := self.take(_BACKTICKS):
            script = re.sub(r"\\([\\$`])", r"\1", backticks[1])
            inner = _Parser(script, self.variables, self.depth)
            inner.read_list()
            self.found += inner.found


def _note_separator(separator: str, opened: list[str]) -> None:
    innermost = opened[-1] if opened else ""
    if innermost == "pattern":
        if separator == ")":
            opened[-1] = "case"
    elif innermost == "case" and separator in (";;", ";&", ";;&"):
        opened[-1] = "pattern"
    elif separator == "(":
        opened.append("(")
    elif separator == ")" and innermost == "(":
        opened.pop()


def _note_word(word: str, written: str, words: list[str], opened: list[str]) -> None:
    """Add a word to its command, unless it is part of the shell's own grammar."""
    innermost = opened[-1] if opened else ""
    if not words and written == "esac" and innermost in ("case", "pattern"):
        opened.pop()
    elif innermost == "pattern":
        return
    elif len(words) == 2 and words[0] == "case":
        words.clear()
        opened.append("pattern")
    elif words == ["function"] or (words == ["time"] and written == "{"):
        words.clear()
    elif words or not (written in _KEYWORDS or _ASSIGNMENT.match(written)):
        words.append(word)


# Commands that run other commands


class _Wrapper(NamedTuple):
    # Its options that take the next word as their value.
    valued: str = ""
    # How many words stand between its options and the command.
    operands: int = 0
    # Whether it joins the words and has a shell read them.
    joins: bool = False


_UV_OPTIONS = "--with --from --python -p --project --directory --group --extra"
_WRAPPERS = {
    "builtin": _Wrapper(),
    "bundle exec": _Wrapper(),
    "bunx": _Wrapper("-p --package"),
    "command": _Wrapper(),
    "doas": _Wrapper("-u -C"),
    "env": _Wrapper("-u --unset -C --chdir"),
    "eval": _Wrapper(joins=True),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w --timeout -E", operands=1),
    "git submodule foreach": _Wrapper(joins=True),
    "hatch run": _Wrapper(),
    "nice": _Wrapper("-n --adjustment"),
    "nohup": _Wrapper(),
    "npm exec": _Wrapper("-p --package -w --workspace"),
    "npx": _Wrapper("-p --package"),
    "pdm run": _Wrapper(),
    "pipenv run": _Wrapper(),
    "pipx run": _Wrapper("--spec --python"),
    "pnpm dlx": _Wrapper("--package"),
    "pnpm exec": _Wrapper(),
    "poetry run": _Wrapper(),
    "python -m": _Wrapper(),
    "setsid": _Wrapper(),
    "ssh": _Wrapper("-b -c -D -E -F -i -J -L -l -o -p -R -S", operands=1, joins=True),
    "stdbuf": _Wrapper("-i -o -e"),
    "sudo": _Wrapper("-u --user -g --group -C -D --chdir -h -p -R -T"),
    "time": _Wrapper("-f -o"),
    "timeout": _Wrapper("-k --kill-after -s --signal", operands=1),
    "uv run": _Wrapper(f"{_UV_OPTIONS} --package --env-file"),
    "uv tool run": _Wrapper(_UV_OPTIONS),
    "uvx": _Wrapper(_UV_OPTIONS),
    "watch": _Wrapper("-n --interval", joins=True),
    "xargs": _Wrapper("-a -d -E -I -L -n -P -s --max-args --max-procs"),
    "yarn dlx": _Wrapper("-p --package"),
}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_GIT_OPTIONS = "-C -c --git-dir --work-tree --namespace --config-env --attr-source"
_PYTHON = re.compile(r"python[\d.]*")


def _unwrapped(
    written: Sequence[str], stdin: str, variables: Mapping[str, str], depth: int
) -> Iterator[Words]:
    """The commands that this one runs, and then itself."""
    if not written:
        return
    program, arguments = written[0].rpartition("/")[2], written[1:]
    if program == "git":
        arguments = _after_options(arguments, _GIT_OPTIONS) or arguments
    words = (program, *arguments)
    if depth < _MAX_DEPTH:
        for inner in _run_by(words, stdin):
            if isinstance(inner, str):
                yield from _commands_in(inner, variables, depth + 1)
            else:
                yield from _unwrapped(inner, stdin, variables, depth + 1)
    yield words


def _run_by(words: Words, stdin: str) -> Iterator[str | Sequence[str]]:
    """Each script, or command in words, that this command is given to run."""
    program, arguments = words[0], words[1:]
    if program in _SHELLS or program in ("su", "flock"):
        for option, script in pairwise(each for each in arguments if each != "--"):
            if re.fullmatch(r"-[a-z]*c[a-z]*|--command", option):
                yield script
                return
    if program in _SHELLS or program == "ssh":
        yield stdin
    if program == "trap":
        yield from _after_options(arguments, "")[:1]
    if program == "find":
        for at, word in enumerate(words):
            if word in ("-exec", "-execdir"):
                yield _up_to(words[at + 1 :], (";", "+"))
    only_looks_up = program == "command" and arguments[:1] in (("-v",), ("-V",))
    name = "python" if _PYTHON.fullmatch(program) else program
    for length in range(3):
        wrapper = _WRAPPERS.get(" ".join((name, *arguments[:length])))
        if wrapper and not only_looks_up:
            rest = _after_options(arguments[length:], wrapper.valued)
            rest = _after_options(rest[wrapper.operands :], wrapper.valued)
            yield " ".join(rest) if wrapper.joins else _after_assignments(rest)
            return


def _after_options(words: Sequence[str], valued: str) -> Sequence[str]:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in valued.split() else 1
    return words[at:]


def _after_assignments(words: Sequence[str]) -> Sequence[str]:
    others = (at for at, word in enumerate(words) if not _ASSIGNMENT.match(word))
    return words[next(others, len(words)) :]


def _up_to(words: Words, ends: Words) -> Words:
    return words[: next((at for at, word in enumerate(words) if word in ends), None)]


# Shipping

_IMAGE_PUSHES = ("push", "image push", "manifest push", "compose push")
# The subcommands that ship, by program.
_SHIPPING: Mapping[str, Words] = {
    "buildah": ("push", "manifest push"),
    "bun": ("publish",),
    "cargo": ("publish",),
    "changeset": ("publish",),
    "deno": ("publish",),
    "docker": _IMAGE_PUSHES,
    "docker-compose": ("push",),
    "dotnet": ("nuget push",),
    "flit": ("publish",),
    "gem": ("push",),
    "gh": ("pr create", "pr new", "pr merge", "release create", "release upload"),
    "git": ("push", "subtree push", "lfs push", "svn dcommit", "send-email"),
    "glab": ("mr create", "mr new", "mr merge", "mr accept", "release create"),
    "goreleaser": ("release",),
    "hatch": ("publish",),
    "helm": ("push",),
    "hg": ("push",),
    "hub": ("push", "pull-request", "release create"),
    "jj": ("git push",),
    "lerna": ("publish",),
    "maturin": ("publish", "upload"),
    "npm": ("publish",),
    "nuget": ("push",),
    "oras": ("push",),
    "pdm": ("publish",),
    "pnpm": ("publish",),
    "podman": _IMAGE_PUSHES,
    "poetry": ("publish",),
    "tea": ("pr create", "pr merge", "pulls create", "pulls merge", "release create"),
    "twine": ("upload",),
    "uv": ("publish",),
    "vsce": ("publish",),
    "yarn": ("publish", "npm publish"),
}
_REHEARSALS = {"--dry-run", "--dry-run=true", "--help", "-h", "--snapshot"}
_TEXT_OPTIONS = {"--title", "--body", "--notes", "--message"}
_GRADLE_PUBLISH = re.compile(r"(.*:)?publish(?!.*MavenLocal)\w*")
_PULL_REQUEST_PATH = re.compile(r".*/(pulls|pulls/[^/]+/merge|merges|releases)")
_API_WRITE = re.compile(r"(-X|--method=)?(POST|PUT)|-[fF]|--(raw-)?field|--input")


def is_shipping(words: Words) -> bool:
    """Whether one of a script's `simple_commands` ships."""
    program, arguments = words[0], words[1:]
    if _is_rehearsal(words):
        return False
    if program in ("docker", "podman") and "--push" in arguments:
        return "build" in arguments or "bake" in arguments
    if program in ("mvn", "mvnw"):
        return "deploy" in arguments or "release:perform" in arguments
    if program in ("gradle", "gradlew"):
        return any(map(_GRADLE_PUBLISH.fullmatch, arguments))
    if words[:2] == ("gh", "api"):
        writes = any(map(_API_WRITE.fullmatch, arguments)) and "GET" not in arguments
        return writes and any(map(_PULL_REQUEST_PATH.fullmatch, arguments))
    subcommands = _SHIPPING.get(program, ())
    return any(_has_subcommand(arguments, each.split()) for each in subcommands)


def _is_rehearsal(words: Words) -> bool:
    options = {word for before, word in pairwise(words) if before not in _TEXT_OPTIONS}
    has_short_form = words[0] in ("git", "cargo") and any(
        re.fullmatch(r"-[fquv]*n[fquv]*", option) for option in options
    )
    return has_short_form or not options.isdisjoint(_REHEARSALS)


def _has_subcommand(arguments: Words, wanted: list[str]) -> bool:
    """Options may stand before each of its words, and any of them may have a value."""
    may_be_value = False
    for word in arguments:
        is_option = word.startswith(("-", "+"))
        if word == wanted[0]:
            wanted = wanted[1:]
            if not wanted:
                return True
        elif not (is_option or may_be_value):
            return False
        may_be_value = word.startswith("-") and "=" not in word
    return False
