"""Read from a command's text what it does with an outsider's text.

As everywhere, the scripts and programs that it calls are not read.
"""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from squadron_gen.compiler.model import CommandValue, Ref, ShellCommand
from squadron_gen.syntax.commands import Words, is_shipping, simple_commands

# What stands in a script for a value that holds the text, and for any other.
_TEXT, _VALUE = "squadron_text", "squadron_value"

_INTERPRETER = re.compile(
    r"(python|perl|ruby|php|lua)[\d.]*|node|deno|bun|pwsh|(ba|da|z|k|a)?sh|source|\."
)
_CODE_OPTION = re.compile(r"-[a-zA-Z]*[ceEr]|--eval")
_SCRIPT_NAME = re.compile(r"[\w./-]+\.(py|[cm]?[jt]s|rb|pl|php|lua|(ba)?sh)")
# Their first operand is a program too, which can start others.
_FILTERS = {"awk", "gawk", "mawk", "sed"}
_TAKES_CODE = {"eval", "trap", "ssh", "su", "flock", "watch", "git", *_FILTERS}
# With escapes and comments, in which a quote opens nothing.
_QUOTED = re.compile(r"""\\.|(?<!\S)#.*|'[^']*'|"(?:[^"\\]|\\[\s\S])*\"""")
# These run the code of the package that they are given.
_INSTALLING = re.compile(
    r"(pip[\d.]*|pipx|uv( pip| tool)?|npm|pnpm|yarn|bun|gem|cargo|go|poetry)"
    r" (install|add|i) "
)
_ASSIGNED_TEXT = re.compile(rf"""(\w+)=(?:"[^"]*|[^\s;"]*){_TEXT}""")
_LOOKS_ONLY = {"--version", "-V", "--help"}
_REDIRECTED = re.compile(
    r"""(?<![-=<>])>[>|]?(?!=)\s*((?:"[^"]*"|'[^']*'|[^\s;&|()<>])+)"""
)
_QUOTED_COMPARISON = re.compile(r"[\d.]+['\")]*")
_DOCUMENTS = {".md", ".txt", ".log", ".csv", ".json", ".jsonl", ".diff", ".patch"}
_BUILD_FILES = re.compile(
    r"(requirements|constraints|cmakelists|package|composer|deno|tsconfig|\.).*",
    re.IGNORECASE,
)
# These put what they are given among the project's files, under names of its choosing.
_UNPACKING = {"patch", "tar", "unzip", "git apply", "git am", "git clone"}
_COPYING = {"cp", "mv", "install", "ln", "rsync"}
_MOVES_TREE = {"checkout", "switch", "merge", "pull", "rebase", "reset", "restore"} | {
    *("cherry-pick", "read-tree", "worktree", "archive", "apply", "am")
}
_NEW_BRANCH = {"-b", "-B", "-c", "-C"}
_PULL_REQUEST_REF = re.compile(r"(.*[+/])?pull/.+")
# These run nothing from the working folder.
_PLAIN = {"echo", "printf", "cat", "cd", "ls", "mkdir", "true", "test", "[", "set"} | {
    *("jq", "grep", "head", "tail", "wc", "sort", "tee", "curl", "wget", "gh", "tea"),
    *("git", "exit", *_UNPACKING, *_COPYING),
}


class Script:
    def __init__(self, command: ShellCommand, with_text: Collection[Ref] = ()) -> None:
        """`with_text` are the values in it that hold the text."""

        def spelled(part: str | CommandValue) -> str:
            if isinstance(part, str):
                return part
            return _TEXT if part.ref in with_text else _VALUE

        self._text = "".join(map(spelled, command.parts))
        for name in _ASSIGNED_TEXT.findall(self._text):
            self._text = re.sub(rf"\$({name}\b|{{{name}}})", _TEXT, self._text)
        self._commands = simple_commands(self._text)

    def runs_the_text(self, *, has_it_on_stdin: bool) -> bool:
        """Whether the text is a program's name, or the code that an interpreter runs."""
        may_be_piped = has_it_on_stdin or _TEXT in self._text
        for program, *words in self._commands:
            if _TEXT in program or _has_text_as_code(program, words):
                return True
            if _INTERPRETER.fullmatch(program) and _LOOKS_ONLY.isdisjoint(words):
                operands = (w for w in words if w == "-" or not w.startswith("-"))
                code = next(operands, "-")
                reads_stdin = code in ("-", "/dev/stdin")
                if _TEXT in code or (reads_stdin and may_be_piped):
                    return True
        return False

    @property
    def text_names_a_file(self) -> bool:
        return any(_TEXT in target for target in self._targets())

    @property
    def writes_files(self) -> bool:
        return any(self._targets()) or self.writes_code

    @property
    def writes_code(self) -> bool:
        """Whether it writes a file that is not plainly a document."""
        unpacks = any(
            not _UNPACKING.isdisjoint((words[0], " ".join(words[:2])))
            for words in self._commands
        )
        return unpacks or not all(map(_is_document, self._targets()))

    def _without_quoted_arrows(self) -> str:
        """A `>` in quotes is text, unless something may run what the quotes hold."""
        programs = [words[0] for words in self._commands]
        takes_code = any(
            p in _TAKES_CODE or _INTERPRETER.fullmatch(p) for p in programs
        )
        if takes_code or re.search(r"<<|\$[(']|`", self._text):
            return self._text
        return _QUOTED.sub(lambda found: found[0].replace(">", ""), self._text)

    def _targets(self) -> Iterator[str]:
        found = [
            re.sub("['\"]", "", target)
            for target in _REDIRECTED.findall(self._without_quoted_arrows())
            if not _QUOTED_COMPARISON.fullmatch(target)
        ]
        for words in self._commands:
            found += _named_targets(words)
        return (each for each in found if each != "-" and not each.startswith("/dev/"))

    @property
    def runs_more(self) -> bool:
        """Whether it has a program that may run what the script has written."""
        runs_hooks = any(words[:2] == ("git", "commit") for words in self._commands)
        others = [words for words in self._commands if words[0] not in _PLAIN]
        # One that stands alone is that which does the writing.
        return runs_hooks or bool(others and self._commands[1:])

    @property
    def moves_the_tree(self) -> bool:
        """Whether it puts the files of another commit in the working tree."""
        return self.checks_out_pull_request or any(map(_moves_tree, self._commands))

    @property
    def checks_out_pull_request(self) -> bool:
        return any(
            program in ("gh", "tea", "hub") and {"checkout", "co"} & {*words[:2]}
            for program, *words in self._commands
        )

    @property
    def fetches_pull_request(self) -> bool:
        return any(
            words[0] == "git" and any(map(_PULL_REQUEST_REF.fullmatch, words))
            for words in self._commands
        )

    @property
    def reads_the_forge(self) -> bool:
        asks = (words for words in self._commands if words[0] in ("gh", "tea", "hub"))
        changes = {"edit", "comment", "close", "create", "merge", "ready", "review"}
        has_question = any(changes.isdisjoint(words[1:3]) for words in asks)
        return has_question or self.fetches_pull_request

    @property
    def reads_commits(self) -> bool:
        """Whether it may print what a fetch has brought."""
        showing = ("diff", "show", "log", "cat-file", "grep", "format-patch", "ls-tree")
        return any(w[0] == "git" and {*w[1:2]} & {*showing} for w in self._commands)

    @property
    def makes_a_repository(self) -> bool:
        making = {"clone", "init", "worktree", "submodule"}
        return any(
            words[0] in ("git", "gh") and making.intersection(words[1:3])
            for words in self._commands
        )

    @property
    def pushes(self) -> bool:
        """Whether it ships, other than by opening a pull request."""
        return any(
            is_shipping(words) and not _opens_pull_request(words)
            for words in self._commands
        )


def _has_text_as_code(program: str, words: list[str]) -> bool:
    line = " ".join([program, *words])
    if _INSTALLING.match(line):
        return _TEXT in line
    if not (program in _FILTERS or _INTERPRETER.fullmatch(program)):
        return False
    # What follows a script's name or a module's is for that, and not for the interpreter.
    own = takewhile(lambda w: w != "-m" and not _SCRIPT_NAME.fullmatch(w), words)
    pairs = list(pairwise(["", *own]))
    code = [word for before, word in pairs if _CODE_OPTION.fullmatch(before)]
    if program in _FILTERS and not {"-e", "-f"} & {*words}:
        is_operand = (w for b, w in pairs if w[:1] != "-" and b not in ("-v", "-F"))
        code = [next(is_operand, "")]
    return any(_TEXT in each for each in code)


def _named_targets(words: Words) -> list[str]:
    """The files that a command writes with no redirection. "." is any."""
    program, operands = words[0], [w for w in words[1:] if not w.startswith("-")]
    if program == "tee":
        return operands
    if program in _COPYING:
        return operands[-1:]
    if program in ("sed", "perl") and any(re.match(r"-\w*i|--in-p", w) for w in words):
        return operands[-1:]
    if program not in ("curl", "wget"):
        return []
    letter, long = (
        ("o", "--output") if program == "curl" else ("O", "--output-document")
    )
    for at, word in enumerate(words):
        if found := re.fullmatch(rf"(?:-[a-zA-Z]*?{letter}|{long}(?:=|$))(.*)", word):
            return [found[1]] if found[1] else [*words[at + 1 : at + 2]]
    keeps_name = any(
        re.fullmatch(r"-[a-zA-Z]*O[a-zA-Z]*|--remote-name", w) for w in words
    )
    return ["."] if program == "wget" or keeps_name else []


def _is_document(target: str) -> bool:
    path = PurePosixPath(target)
    is_chosen = _TEXT in target or "$" in path.name or _BUILD_FILES.fullmatch(path.name)
    return path.suffix.lower() in _DOCUMENTS and not is_chosen


def _moves_tree(words: Words) -> bool:
    if words[0] != "git" or _MOVES_TREE.isdisjoint(words[1:2]):
        return False
    rest = [word for word in words[2:] if word not in ("-q", "--quiet")]
    only_names_branch = len(rest) == 2 and rest[0] in _NEW_BRANCH
    return not only_names_branch


def _opens_pull_request(words: Words) -> bool:
    return bool(
        {"pr", "pulls", "mr"} & {*words[1:2]} and {"create", "new"} & {*words[2:3]}
    )
