"""Find the simple commands of a shell script, and tell whether one of them ships.

Only the text is read, so the commands of a script file or a make target are not found.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from squadron_gen.syntax.command_parser import ASSIGNMENT, MAX_DEPTH, parse

# A program's name, without its folder, and its arguments without their quotes.
Words: TypeAlias = tuple[str, ...]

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


def starts_of(
    script: str, is_wanted: Callable[[Words], bool], *, is_bash: bool
) -> list[int] | None:
    """Where each command starts that is wanted, or runs one that is.

    None if one of them cannot be found in the text, or is run later by a `trap`.
    """
    starts = []
    for command in parse(script, {}):
        inner = _unwrapped(command.words, command.stdin, {}, depth=0)
        if not command.is_text and any(map(is_wanted, inner)):
            if command.start is None or command.words[0] == "trap":
                return None
            starts.append((is_bash and command.timed) or command.start)
    return starts


def ships(script: str, variables: Mapping[str, str] | None = None) -> bool:
    """Whether the script may push, publish, or open or merge a pull request."""
    return any(map(is_shipping, simple_commands(script, variables)))


def checked_commands(script: str, *, errexit: bool) -> list[Words]:
    """The `simple_commands`, less those whose failure the script passes over.

    That is `a` in `a || true`, `a &` and `if a`, and without `errexit` in `a; b` and
    `a | b`. A later `exit 1`, `false` or `wait` is taken to report the failure.
    """
    commands = parse(script, {})
    under_errexit = set()
    for command in commands:
        if setting := _ERREXIT.match(" ".join(command.words)):
            errexit = setting[1] == "-"
        if errexit:
            under_errexit.add(command)
    checked: list[Words] = []
    is_reported = is_passed_over = False
    for command in reversed(commands):
        is_last = command is commands[-1]
        if command.is_tested or command.ending in ("||", "&"):
            is_passed_over = True
        elif command.ending == "|":
            is_passed_over |= command not in under_errexit
        elif command.ending != "&&":
            is_passed_over = not (command in under_errexit or is_last)
        if is_reported or not is_passed_over:
            checked += _unwrapped(command.words, command.stdin, {}, depth=0)
        is_reported |= bool(_REPORTS_FAILURE.fullmatch(" ".join(command.words)))
    return checked


def _commands_in(script: str, variables: Mapping[str, str], depth: int) -> list[Words]:
    return [
        words
        for command in parse(script, variables, depth)
        for words in _unwrapped(command.words, command.stdin, variables, depth)
    ]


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
    if depth < MAX_DEPTH:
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
    others = (at for at, word in enumerate(words) if not ASSIGNMENT.match(word))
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
