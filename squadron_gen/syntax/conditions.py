"""Parse a condition into a tree."""

import re
from typing import NamedTuple, TypeAlias

from squadron_gen.common.comparisons import WORDS
from squadron_gen.common.errors import Fix, Hint
from squadron_gen.common.values import Json, parse_number
from squadron_gen.syntax.diagnostics import ParseError
from squadron_gen.syntax.placeholders import PATH, WrittenReference

_MAX_DEPTH = 30
_MAX_LENGTH = 5_000
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_TOKEN = re.compile(
    rf"""
      (?P<operator> \|\| | && | [=!]==? | [<>]=? | [!()=|&] )
    | (?P<quoted> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<reference> \${PATH} )
    | (?P<word> (?: \$\{{[^}}]*\}} | [^\s"'()<>=!&|$] )+ )
    | (?P<other> \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_FIXES = {
    "=": Hint("write == to compare", Fix("=", "==")),
    "===": Hint("write ==", Fix("===", "==")),
    "!==": Hint("write !=", Fix("!==", "!=")),
    "&": Hint("write &&", Fix("&", "&&")),
    "and": Hint("write &&", Fix("and", "&&")),
    "|": Hint(
        "write ||, or put a filter in braces: ${step.stdout | length}", Fix("|", "||")
    ),
    "or": Hint("write ||", Fix("or", "||")),
    "not": Hint("write !", Fix("not", "!")),
    '"': "close the quote",
    "'": "close the quote",
    ")": 'remove it, or add its "("',
}


class Constant(NamedTuple):
    value: Json


class TextOperand(NamedTuple):
    """Text that may hold placeholders, by its position in the condition."""

    start: int
    end: int
    quote: str


class Comparison(NamedTuple):
    operator: str
    left: "Tree"
    right: "Tree"


class Logic(NamedTuple):
    """`&&` or `||` of several operands, or `!` of one."""

    operator: str
    operands: tuple["Tree", ...]


Tree: TypeAlias = Constant | TextOperand | WrittenReference | Comparison | Logic


def parse_condition(text: str) -> Tree:
    if len(text) > _MAX_LENGTH:
        message = f"the condition is longer than {_MAX_LENGTH:,} characters"
        raise ParseError(0, len(text), message, "work it out in an earlier step")
    parser = _Parser(text)
    tree = parser.either(0)
    if parser.tokens:
        hint = "join tests with && or ||, and quote text that has spaces"
        if parser.ahead[0] in "+-*/%":
            hint = "conditions have no arithmetic; work it out in an earlier step"
        raise parser.unexpected("the end of the condition", hint)
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))[::-1]

    @property
    def ahead(self) -> str:
        return self.tokens[-1][0] if self.tokens else ""

    def accept(self, *wanted: str) -> str:
        return self.tokens.pop()[0] if self.ahead in wanted else ""

    def unexpected(self, wanted: str, hint: str) -> ParseError:
        if not self.tokens:
            message = f"the condition ends where {wanted} should be"
            return ParseError(0, len(self.text), message, hint)
        message = f'expected {wanted}, not "{self.ahead}"'
        if self.ahead.startswith("["):
            dotted = Fix(self.ahead, self.ahead.replace("[", ".").replace("]", ""))
            hint = Hint("write a list position after a dot, as in $step.json.0", dotted)
        fix = _FIXES.get(self.ahead, hint)
        return ParseError(*self.tokens[-1].span(), message, fix)

    def either(self, depth: int) -> Tree:
        operands = [self.both(depth)]
        while self.accept("||"):
            operands.append(self.both(depth))
        return Logic("||", tuple(operands)) if operands[1:] else operands[0]

    def both(self, depth: int) -> Tree:
        operands = [self.negation(depth)]
        while self.accept("&&"):
            operands.append(self.negation(depth))
        return Logic("&&", tuple(operands)) if operands[1:] else operands[0]

    def negation(self, depth: int) -> Tree:
        if depth > _MAX_DEPTH:
            message = f"the condition is nested more than {_MAX_DEPTH} levels deep"
            raise ParseError(0, len(self.text), message, "simplify it")
        if self.accept("!"):
            return Logic("!", (self.negation(depth + 1),))
        left = self.operand(depth, bare_word=False)
        if operator := self.accept(*_COMPARISONS):
            return Comparison(operator, left, self.operand(depth, bare_word=True))
        return left

    def operand(self, depth: int, *, bare_word: bool) -> Tree:
        if self.accept("("):
            inside = self.either(depth + 1)
            if not self.accept(")"):
                raise self.unexpected('")"', "close the parenthesis")
            return inside
        word = self.ahead
        kind = self.tokens[-1].lastgroup if self.tokens else None
        number = parse_number(word)
        if kind == "reference":
            return WrittenReference(
                tuple(word[1:].split(".")), *self.tokens.pop().span(), "bare"
            )
        if kind == "quoted":
            start, end = self.tokens.pop().span()
            return TextOperand(start + 1, end - 1, word[0])
        if kind == "word" and (word in WORDS or number is not None):
            self.tokens.pop()
            return Constant(WORDS.get(word, number))
        if kind == "word" and (bare_word or "{" in word):
            return TextOperand(*self.tokens.pop().span(), "")
        hint = "give a $reference, a number, true, false, null or quoted text"
        if kind == "word":
            fixes = Fix(word, f"${word}"), Fix(word, f'"{word}"')
            hint = Hint(f'write ${word} for a reference, or "{word}" for text', *fixes)
        raise self.unexpected("a value", hint)
