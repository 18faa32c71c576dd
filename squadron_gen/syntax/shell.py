"""Put variables into a shell command so that each value is one piece of text.

The scanner follows POSIX quoting far enough to know the context of every slot, and
for bash the further places in which text is quoted or worked out as a number.
"""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

# Stands for a slot while scanning. A command cannot hold one itself.
_SLOT = "\0"
_MAX_DEPTH = 40
_WORD_END = " \t\n;&|()<>"
_ORDINARY = re.compile(r"""[^ \t\n;&|()<>'"`$\\\0]+""")
_DELIMITER = re.compile(
    r"""[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^ \t\n;&|()<>'"\\])+)""", re.DOTALL
)
_QUOTING = re.compile(r"""'([^']*)'|"([^"]*)"|\\(.)""", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_PATTERN_REMOVAL = re.compile(r"\$\{\w+[#%]")
_OPENERS = {"!", "{", "do", "elif", "else", "if", "then", "until", "while"}
_ASSIGNMENT = re.compile(r"\w+=")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_ORDERINGS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
# A value in a subscript, or in the offset of `${name:offset}`.
_INDEXING = re.compile(
    r"(\$\{[#!]?)?\w+\[[^]]*\0|\$\{\w+(\[[^]]*\])?:(?![-=?+])[^}]*\0"
)
_WRAPPERS = {"command", "builtin", "exec", "sudo", "env", "time", "nohup"}


class Slot(NamedTuple):
    """A place for the value of a shell variable. A raw one is spliced in later."""

    variable: str
    raw: bool = False


class Script(NamedTuple):
    """The rewritten command. Slots are named by their position among the slots."""

    text: str
    arithmetic: frozenset[int]
    # Slots whose value a second shell would read as code, and the program concerned.
    evaluated: dict[int, str]
    here_string: bool


class ShellError(Exception):
    """The command cannot hold its values safely."""


class _HereDocument(NamedTuple):
    delimiter: str
    quoted: bool
    strips_tabs: bool
    position: int
    reader: str | None


def insert_variables(pieces: Sequence[str | Slot], *, bash: bool = False) -> Script:
    if any(isinstance(piece, str) and _SLOT in piece for piece in pieces):
        raise ShellError("a command cannot hold a NUL character")
    text = "".join(piece if isinstance(piece, str) else _SLOT for piece in pieces)
    state = ScanState([piece for piece in pieces if isinstance(piece, Slot)], bash)
    try:
        woven = Scanner(text, state).commands()
    except ShellError:
        if state.slots:
            raise
        woven = text  # With no value to protect, the shell is the better judge.
    return Script(
        woven, frozenset(state.arithmetic), state.evaluated, state.here_string
    )


class ScanState:
    """What nested scanners share."""

    def __init__(self, slots: list[Slot], bash: bool) -> None:
        self.slots, self.bash = slots, bash
        self.taken = self.depth = 0
        self.arithmetic: set[int] = set()
        self.evaluated: dict[int, str] = {}
        # The slots that `printf %q` quotes for a second shell.
        self.escaped: set[int] = set()
        self.here_string = False

    def fill(self, form: str) -> str:
        slot = self.slots[self.taken]
        self.taken += 1
        return f"${{{slot.variable}|raw}}" if slot.raw else form % slot.variable

    def read_as_code(self, since: int, program: str | None) -> None:
        if program:
            slots = set(range(since, self.taken)) - self.escaped - self.arithmetic
            self.evaluated |= dict.fromkeys(slots, program)


class Scanner:
    def __init__(self, text: str, state: ScanState) -> None:
        self.text, self.state, self.at = text, state, 0

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def sees(self, prefix: str) -> bool:
        return self.text.startswith(prefix, self.at)

    def take(self, count: int = 1) -> str:
        self.at += count
        return self.text[self.at - count : self.at]

    def close(self, closer: str, what: str) -> str:
        if not self.sees(closer):
            raise ShellError(f"{what} is never closed")
        return self.take(len(closer))

    def commands(self, *, nested: bool = False) -> str:
        """A list of commands, up to the `)` that ends it when it is nested."""
        out: list[str] = []
        words: list[str] = []
        opened: list[str] = []  # Each "(" and "case" that has not ended.
        waiting: list[_HereDocument] = []
        # In bash's `[[ ]]`: each word so far, and its slots.
        test: list[tuple[str, range]] = []
        while char := self.peek():
            if char == ")" and nested and not opened:
                break
            if char == "#":
                out.append(self.comment())
            elif self.sees("\\\n"):
                out.append(self.take(2))
            elif self.sees("<<<"):
                self.state.here_string = True
                out.append(self.take(3))
            elif self.sees("<<"):
                waiting.append(self.here_operator(out, words))
            elif self.state.bash and self.sees("((") and words in ([], ["for"]):
                out.append(self.deeper(lambda: self.arithmetic("((")))
            elif char not in _WORD_END:
                is_indexed = _INDEXING.match(self.text, self.at)
                since, word = self.state.taken, self.word()
                self.state.read_as_code(since, _evaluator(words))
                if [each.strip("'\" ") for each in words[:2]] == ["printf", "%q"]:
                    self.state.escaped |= set(range(since, self.state.taken))
                if self.state.bash:
                    is_sum = is_indexed or _program(words) == "let"
                    self.state.read_as_code(since, "bash" if is_sum else None)
                    self.note_test(test, word, range(since, self.state.taken))
                out.append(word)
                if not words and word == "case":
                    opened.append(word)
                elif not words and word == "esac" and opened[-1:] == ["case"]:
                    opened.pop()
                if words[:1] == ["case"] and len(words) == 2:
                    words = []
                elif words or not (word in _OPENERS or _ASSIGNMENT.match(word)):
                    words.append(word)
            else:
                out.append(self.take())
                if char == "(":
                    opened.append(char)
                elif char == ")" and opened[-1:] == ["("]:
                    opened.pop()
                while char == "\n" and waiting:
                    self.here_body(waiting.pop(0), out)
                if char not in " \t<>":
                    words = []
        return self.join(out)

    def join(self, tokens: list[str]) -> str:
        """The text of a list of commands: its words, and each character between them."""
        return "".join(tokens)

    def note_test(self, test: list[tuple[str, range]], word: str, slots: range) -> None:
        """Bash works out both sides of `[[ a -eq b ]]` as it does `$(( ))`."""
        if test or word == "[[":
            test.append((word, slots))
        if len(test) > 3 and test[-2][0] in _ORDERINGS:
            self.state.arithmetic |= {*test[-3][1], *slots}
        if word == "]]":
            test.clear()

    def comment(self) -> str:
        end = self.text.find("\n", self.at)
        line = self.take((len(self.text) if end < 0 else end) - self.at)
        return re.sub(_SLOT, lambda _: self.state.fill("$%s"), line)

    def word(self) -> str:
        out = []
        while (char := self.peek()) and char not in _WORD_END:
            plain = _ORDINARY.match(self.text, self.at)
            out.append(self.take(len(plain[0])) if plain else self.unquoted())
        return "".join(out)

    def unquoted(self) -> str:
        if self.state.bash and (found := _ANSI_C.match(self.text, self.at)):
            return re.sub(
                _SLOT, lambda _: self.state.fill("'\"$%s\"$'"), self.take(len(found[0]))
            )
        if self.sees("'"):
            return self.single_quoted()
        if self.sees('"'):
            return self.double_quoted()
        if self.sees("\\" + _SLOT):
            self.take()  # It would quote the value's first character, which is quoted.
        return self.piece('"$%s"', quoted=False)

    def piece(self, form: str, *, quoted: bool) -> str:
        """A slot, an escape, an expansion or one ordinary character."""
        if self.sees(_SLOT):
            self.take()
            return self.state.fill(form)
        if self.text[self.at + 1 : self.at + 2] == _SLOT and self.peek() in "\\$":
            return "\\" + self.take()
        if self.sees("\\") or self.sees("$$"):
            return self.take(2)
        if self.sees("`"):
            return self.deeper(lambda: self.backticks(quoted=quoted))
        if self.sees("$(("):
            return self.deeper(lambda: self.arithmetic("$(("))
        if self.sees("$("):
            return self.deeper(self.substitution)
        if self.sees("${"):
            return self.deeper(lambda: self.parameter(quoted=quoted))
        return self.take()

    def deeper(self, scan: Callable[[], str]) -> str:
        self.state.depth += 1
        if self.state.depth > _MAX_DEPTH:
            raise ShellError(f"expansions are nested more than {_MAX_DEPTH} deep")
        text = scan()
        self.state.depth -= 1
        return text

    def single_quoted(self) -> str:
        end = self.text.find("'", self.at + 1)
        if end < 0:
            raise ShellError("a single quote is never closed")
        first, *rest = self.take(end + 1 - self.at)[1:-1].split(_SLOT)
        out = f"'{first}"
        for text in rest:
            out += self.state.fill("'\"$%s\"'") + text
        # A slot at either end leaves an empty pair of quotes behind.
        return (out + "'").replace("''", "") if rest else out + "'"

    def double_quoted(self) -> str:
        out = [self.take()]
        while self.peek() not in ('"', ""):
            out.append(self.piece("${%s}", quoted=True))
        return "".join(out) + self.close('"', "a double quote")

    def substitution(self) -> str:
        return self.take(2) + self.commands(nested=True) + self.close(")", '"$("')

    def parameter(self, *, quoted: bool) -> str:
        # In "${x:-'a'}" the single quotes are text; in "${x#'a'}" they quote.
        literal_quotes = quoted and not _PATTERN_REMOVAL.match(self.text, self.at)
        is_indexed = self.state.bash and _INDEXING.match(self.text, self.at)
        since, out = self.state.taken, [self.take(2)]
        while self.peek() not in ("}", ""):
            plain = literal_quotes and not self.sees('"')
            out.append(self.piece('"$%s"', quoted=True) if plain else self.unquoted())
        self.state.read_as_code(since, "bash" if is_indexed else None)
        return "".join(out) + self.close("}", '"${"')

    def arithmetic(self, opener: str) -> str:
        out, level = [self.take(len(opener))], 0
        while (char := self.peek()) and (level or char != ")"):
            level += {"(": 1, ")": -1}.get(char, 0)
            if char == _SLOT:
                self.state.arithmetic.add(self.state.taken)
            out.append(self.piece("${%s}", quoted=True))
        return "".join(out) + self.close("))", f'"{opener}"')

    def backticks(self, *, quoted: bool) -> str:
        found = _BACKTICKS.match(self.text, self.at)
        if not found:
            raise ShellError("a backtick is never closed")
        if _SLOT not in self.take(len(found[0])):
            return found[0]
        # As $( ), the command needs no second layer of backslashes.
        inner = re.sub(r'\\([\\$`"])' if quoted else r"\\([\\$`])", r"\1", found[1])
        ending = "\n" if "#" in inner or "<<" in inner else " "
        return f"$( {Scanner(inner, self.state).commands()}{ending})"

    def here_operator(self, out: list[str], words: list[str]) -> _HereDocument:
        out.append(self.take(3 if self.sees("<<-") else 2))
        found = _DELIMITER.match(self.text, self.at)
        if not found or _SLOT in found[1]:
            raise ShellError("a here-document needs a fixed word to end it")
        strips_tabs = out[-1] == "<<-"
        out.append(self.take(len(found[0])))
        word = _QUOTING.sub(r"\1\2\3", found[1])
        program = _program(words)
        reader = program if program in (*_SHELLS, "ssh") else None
        return _HereDocument(word, word != found[1], strips_tabs, len(out) - 1, reader)

    def here_body(self, document: _HereDocument, out: list[str]) -> None:
        tabs = "\t*" if document.strips_tabs else ""
        last_line = re.compile(f"^{tabs}{re.escape(document.delimiter)}$", re.MULTILINE)
        found = last_line.search(self.text, self.at)
        while found and not document.quoted and _continued(self.text, found.start()):
            found = last_line.search(self.text, found.end() + 1)
        body = self.take((found.start() if found else len(self.text)) - self.at)
        ending = self.take(len(found[0]) + 1) if found else ""
        if _SLOT in body:
            if document.quoted:
                # Unquote the document so that it expands, and escape all the rest.
                body = re.sub(r"[\\$`]", r"\\\g<0>", body)
                word = document.delimiter
                if not re.fullmatch(r"\w+", word, re.ASCII):
                    word = "END"
                    while word in body:
                        word += "_"
                    ending = f"{word}\n" if found else ""
                out[document.position] = word
            since, inner, parts = self.state.taken, Scanner(body, self.state), []
            while inner.peek():
                parts.append(inner.piece("${%s}", quoted=True))
            self.state.read_as_code(since, document.reader)
            body = "".join(parts)
        out[-1] += body + ending


def _continued(text: str, line_start: int) -> bool:
    """Whether the line before ends in a backslash that joins it to this one."""
    before = text[: line_start - 1]
    return (len(before) - len(before.rstrip("\\"))) % 2 == 1


def _program(words: list[str]) -> str | None:
    names = (word.rpartition("/")[2] for word in words)
    return next((name for name in names if name not in _WRAPPERS), None)


def _evaluator(words: list[str]) -> str | None:
    """The program that would read the next word as shell code, if any would."""
    program = _program(words)
    if program in ("eval", "trap") or (program == "ssh" and _has_operand(words)):
        return program
    if words and re.fullmatch(r"-[a-z]*c[a-z]*", words[-1]):
        names = [word.rpartition("/")[2] for word in words]
        return next((f"{name} -c" for name in names if name in (*_SHELLS, "su")), None)
    return None


def _has_operand(words: list[str]) -> bool:
    """Whether ssh has had its host, so that what follows is the remote command."""
    return any(
        not word.startswith("-") and not re.fullmatch(r"-[bcDEeFIiJLlmOopRSWw]", before)
        for before, word in pairwise(words)
    )
