"""Rewrite a bash script so that a pipe fails when one of its stages does.

Bash's `pipefail` also fails a stage that only lost its reader, and a `grep` that found
nothing. So each pipe is followed by a check of its own, which knows what its stages are.
"""

import re
from collections.abc import Collection
from itertools import dropwhile
from typing import NamedTuple

from squadron_gen.syntax.shell import Scanner, ScanState, ShellError

# The letter by which the check knows each stage.
_WRITER, _SEARCH, _SEARCHES, _RELAY, _LAST = "w", "s", "x", "r", "l"
# Given the letters and the exit codes. 141 is SIGPIPE, and xargs turns a 1 into 123.
_CHECK = (
    "_sq_pipe() { local kinds=$1 code=0; shift; while [ $# != 0 ]; do"
    ' case "${kinds:0:2}:$1:${2-}" in'
    " *:0:*|r*|?r:*:[1-9]*|??:141:*|s?:1:*|x?:123:*) ;; *) code=$1 ;; esac;"
    " kinds=${kinds:1}; shift; done; return $code; }; "
)
_PIPEFAIL = "set -o pipefail; "
_GREPS = {"grep", "egrep", "fgrep", "zgrep", "pgrep", "rg"}
# These die of SIGPIPE. Others, such as Python and Node, may exit as for any error.
_SIGNALLED = _GREPS | {"awk", "cat", "cut", "echo", "find", "git", "head", "ls"}
_SIGNALLED |= {"printf", "sed", "sort", "tail", "tee", "tr", "uniq", "wc"}
# A relay would keep these waiting for their next line after the reader has gone.
_FOLLOWING = {"journalctl", "logs", "--follow", "--watch"}
_PREFIX = re.compile(r"\w+=.*|command|env|sudo", re.DOTALL)
# A script that looks after its pipes itself, or hands its functions to another shell.
_LEFT_TO_BASH = re.compile(
    r"PIPESTATUS|\+\w*o\s+pipefail|\b(export|declare|typeset)\s+-\w*f"
)

_OPERATORS = {"||", "&&", "|&", ";;", ";&", ";;&", ">&", "<&", "&>", ">|"}
_CASE_ENDS = (";;", ";&", ";;&")
_SEPARATORS = ("\n", ";", "&", "&&", "||")
_CONTROL = ("", ")", "|", "|&", *_SEPARATORS, *_CASE_ENDS)
_CLOSERS = {"{": "}", "(": ")", "if": "fi", "while": "done", "until": "done"}


def with_pipe_checks(script: str) -> str:
    """The script has the same lines, so that bash's messages still point at them."""
    if "|" not in script:
        return script
    if _LEFT_TO_BASH.search(script):
        return _PIPEFAIL + script
    try:
        checked = _PipeScanner(script, ScanState([], bash=True)).commands()
    except (ShellError, RecursionError):
        return _PIPEFAIL + script
    return script if checked == script else _CHECK + checked


class _PipeScanner(Scanner):
    def join(self, tokens: list[str]) -> str:
        # Inside `$( )`, bash 5.2 loses the `;` that follows a here-document.
        if self.state.depth and "|" in tokens and {"<<", "<<-"} & {*tokens}:
            return _PIPEFAIL + "".join(tokens)
        return _Parser(tokens).rewritten()


class _Stage(NamedTuple):
    words: list[str]
    # The position of the `|` that follows it, or of its own last token.
    end: int


class _Parser:
    """Follows bash's grammar far enough to find where each pipe begins and ends."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens: list[str] = []
        for token in tokens:
            if self.tokens and self.tokens[-1] + token in _OPERATORS:
                self.tokens[-1] += token
            else:
                self.tokens.append(token)
        self.at = self.last_taken = 0

    def rewritten(self) -> str:
        self.commands([""])
        return "".join(self.tokens)

    def peek(self) -> str:
        """The next token that matters, or nothing at the end."""
        while self.at < len(self.tokens):
            token = self.tokens[self.at]
            if token.startswith("\n"):
                return "\n"  # It carries any here-documents of its line.
            if token not in (" ", "\t", "\\\n") and not token.startswith("#"):
                return token
            self.at += 1
        return ""

    def take(self) -> str:
        if not (token := self.peek()):
            raise ShellError("the command ends too soon")
        self.last_taken, self.at = self.at, self.at + 1
        return token

    def take_through(self, *ends: str) -> None:
        while self.take() not in ends:
            pass

    def skip_newlines(self) -> None:
        while self.peek() == "\n":
            self.take()

    def commands(self, ends: Collection[str]) -> None:
        while (token := self.peek()) not in ends:
            if token in (*_SEPARATORS, "then", "elif", "else", "do", "!"):
                self.take()
            elif token == "time":
                self.take()
                self.at += self.peek() == "-p"
            else:
                self.pipe()

    def pipe(self) -> None:
        start, stages = self.at, []
        words = self.command()
        while self.peek() in ("|", "|&"):
            stages.append(_Stage(words, self.at))
            self.take()
            self.skip_newlines()
            words = self.command()
        # Nothing waits for one in the background, and `$!` has to stay its last stage.
        if stages and self.peek() != "&":
            self.add_check(start, [*stages, _Stage(words, self.last_taken)])

    def add_check(self, start: int, stages: list[_Stage]) -> None:
        *writers, last = stages
        kinds = ""
        for words, end in writers:
            kinds += _kind(words)
            if _needs_relay(words):
                # If this `cat` dies, the stage's reader has gone.
                self.tokens[end] += " command -p cat |"
                kinds += _RELAY
        self.tokens[start] = "{ " + self.tokens[start]
        self.tokens[last.end] += f'; _sq_pipe {kinds}{_LAST} "${{PIPESTATUS[@]}}"; }}'

    def command(self) -> list[str]:
        """Returns its words, if it is a simple one."""
        first = self.take()
        if first in _CONTROL or first in ("}", "fi", "done", "esac", "coproc"):
            raise ShellError(f'"{first}" is not expected here')
        if first == "function":
            self.take()
            return self.function_body()
        if first in _CLOSERS:
            self.body(_CLOSERS[first])
        elif first in ("for", "select"):
            while self.take() not in (";", "\n") and self.peek() != "do":
                pass
            self.body("done")
        elif first == "case":
            self.cases()
        elif first == "[[":
            self.take_through("]]")
        elif self.peek() == "(" and not first.endswith(("=", "<", ">")):
            return self.function_body()
        else:
            return self.words(first)
        self.words(first)
        return []

    def body(self, closer: str) -> None:
        self.commands([closer])
        self.take()

    def function_body(self) -> list[str]:
        if self.peek() == "(":
            self.take()
            if self.take() != ")":
                raise ShellError('"(" is not expected here')
        self.skip_newlines()
        return self.command()

    def cases(self) -> None:
        self.take()
        self.take_through("in")
        self.skip_newlines()
        while self.peek() != "esac":
            self.at += self.peek() == "("
            self.parentheses()
            self.commands([*_CASE_ENDS, "esac"])
            self.at += self.peek() != "esac"
            self.skip_newlines()
        self.take()

    def words(self, first: str) -> list[str]:
        words = [first]
        while self.peek() not in _CONTROL:
            if (token := self.take()) != "(":
                words.append(token)
            elif words[-1] in ("<", ">"):
                self.body(")")
            else:
                self.parentheses()
        return words

    def parentheses(self) -> None:
        """Pass over the rest of an array or a pattern, in which `|` is no pipe."""
        depth = 1
        while depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)


def _names(words: list[str]) -> list[str]:
    """From the program's name on."""
    return [word.rpartition("/")[2] for word in dropwhile(_PREFIX.fullmatch, words)]


def _kind(words: list[str]) -> str:
    program, *arguments = _names(words) or [""]
    if program in _GREPS or (program == "git" and "grep" in arguments[:3]):
        return _SEARCH
    return _SEARCHES if program == "xargs" and _GREPS & {*arguments} else _WRITER


def _needs_relay(words: list[str]) -> bool:
    names = _names(words) or [""]
    return names[0] not in _SIGNALLED and _FOLLOWING.isdisjoint(names)
