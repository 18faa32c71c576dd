"""Split a shell script into commands and their words.

A script that the shell would refuse is read as far as it makes sense.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

MAX_DEPTH = 40

_WORD_END = " \t\r\n;&|()<>"
_ORDINARY = re.compile(r"""[^ \t\r\n;&|()<>'"`$\\]+""")
_REDIRECTION = re.compile(r"(?:\d*(<<<|<<-|<<|>>|[<>]&|<>|>\||[<>])|&>>?)[ \t]*")
_SEPARATOR = re.compile(r";;&?|;&|&&|\|\||\|&|[;&|()\n]")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[[^]]*\])?\+?=")
_SINGLE_QUOTED = re.compile(r"'([^']*)'?|\$'((?:[^'\\]|\\.)*)'?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`?", re.DOTALL)
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*\)")
_TIME = (["time"], ["time", "-p"])
_COMMENT = re.compile(r"#[^\n]*")
_TESTS = {"!", "if", "elif", "while", "until"}
_KEYWORDS = {*_TESTS, "{", "}", "then", "else", "fi", "do", "done", "coproc"}


class Command:
    """Its words are without their quotes, and without the assignments before them."""

    def __init__(self) -> None:
        self.words: list[str] = []
        # The text of its here-documents and here-strings.
        self.stdin = ""
        # The operator after it, or after the group that it ends.
        self.ending = ""
        # Whether it follows `if`, `!` or the like.
        self.is_tested = False
        # Where its program's name stands in the script, if that can be told.
        self.start: int | None = None
        # Where the rest stands, if that name is `time` and bash reads it as a keyword.
        self.timed: int | None = None
        # Whether it only looks like one, as in `tools=(gh jq)` or `gh() { ...; }`.
        self.is_text = False


def parse(script: str, variables: Mapping[str, str], depth: int = 0) -> list[Command]:
    """Those in a substitution come before the command that holds it."""
    parser = _Parser(script, variables, depth)
    parser.read_list()
    return parser.found


class _HereDocument(NamedTuple):
    delimiter: str
    expands: bool
    strips_tabs: bool
    reader: Command


class _Parser:
    def __init__(
        self,
        text: str,
        variables: Mapping[str, str],
        depth: int,
        offset: int | None = 0,
    ) -> None:
        """`offset` is where `text` stands in the script. None if it is not there as it is."""
        self.text, self.variables, self.depth = text, variables, depth
        self.offset = offset
        self.at = 0
        self.found: list[Command] = []
        self.documents: list[_HereDocument] = []

    def in_script(self, at: int) -> int | None:
        return None if self.offset is None else self.offset + at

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
        command = Command()
        # Each "(" and "case" that is open. A case that awaits a pattern is "pattern".
        opened: list[str] = []
        # How many were open inside an array or a pattern, and whether `[[` is open.
        text_level, in_test = 0, False
        written, time_is_keyword = "", False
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
                if char == "(" and not text_level:
                    at = separator.start()
                    command.is_text |= bool(_EMPTY_PARENTHESES.match(self.text, at))
                    follows_word = command.words and command.words not in _TIME
                    if follows_word or self.text[at - 1 : at] == "=":
                        text_level = len(opened)
                elif len(opened) < text_level:
                    text_level = 0
                written = separator[0]
                self.finish(command)
                if self.found and char in "&|":
                    self.found[-1].ending = separator[0].replace("|&", "|")
                command = Command()
                if char == "\n":
                    self.read_documents()
            else:
                start, word = self.at, self.read_word()
                before, written = written, self.text[start : self.at]
                command.is_tested |= not command.words and written in _TESTS
                if not command.words:
                    command.start, command.timed = self.in_script(start), None
                    command.is_text = in_test or bool(text_level)
                    in_test |= written == "[["
                    is_first = not (before in ("|", "|&") or ASSIGNMENT.match(before))
                    time_is_keyword = is_first and written == "time"
                elif time_is_keyword and command.words in _TIME:
                    command.timed = self.in_script(start)
                in_test &= written != "]]"
                _note_word(word, written, command.words, opened)
        self.finish(command)

    def finish(self, command: Command) -> None:
        if command.words and command.words[0] not in ("for", "select", "case"):
            self.found.append(command)

    def read_nested(self) -> None:
        if self.depth < MAX_DEPTH:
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

    def read_target(self, operator: str | None, command: Command) -> None:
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
            offset = self.in_script(self.at)
            self.at = end.end() if end else len(self.text)
            if document.expands and self.depth < MAX_DEPTH:
                inner = _Parser(body, self.variables, self.depth + 1, offset)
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
        if self.depth < MAX_DEPTH:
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
            is_verbatim = script == backticks[1]
            offset = self.in_script(backticks.start(1)) if is_verbatim else None
            inner = _Parser(script, self.variables, self.depth, offset)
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
    elif words or not (written in _KEYWORDS or ASSIGNMENT.match(written)):
        words.append(word)
