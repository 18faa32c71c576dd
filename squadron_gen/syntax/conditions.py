"""Parse a condition into a tree."""

import re
from typing import NamedTuple, TypeAlias

from squadron_gen.common.comparisons import WORDS
from squadron_gen.common.errors import Fix, Hint
from squadron_gen.common.limits import CONDITION_CHARACTERS, CONDITION_DEPTH
from squadron_gen.common.values import Json, parse_number
from squadron_gen.syntax.diagnostics import ParseError
from squadron_gen.syntax.placeholders import PATH, WrittenReference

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
# Between a list's brackets, which are part of a bare word anywhere else.
_LIST_TOKEN = re.compile(
    r"""
      (?P<quoted> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<word> [^\s"'()<>=!&|$,\[\]]+ )
    | (?P<other> \$[\w.-]* | \S )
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
    "contains": 'write the part first, as in "bug" in $issue.json.labels',
    "startsWith": 'write a pattern, as in $issue.json.title matches "^fix"',
    "endsWith": 'write a pattern, as in $issue.json.title matches "done$"',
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


class ListOperand(NamedTuple):
    """The list that is written out after `in`."""

    items: tuple[Constant | TextOperand, ...]


class Match(NamedTuple):
    """`subject matches "pattern"`."""

    subject: "Tree"
    pattern: TextOperand


class Comparison(NamedTuple):
    operator: str
    left: "Tree"
    right: "Tree"


class Logic(NamedTuple):
    """`&&` or `||` of several operands, or `!` of one."""

    operator: str
    operands: tuple["Tree", ...]


Tree: TypeAlias = (
    Constant | TextOperand | ListOperand | WrittenReference | Comparison | Match | Logic
)


def parse_condition(text: str) -> Tree:
    if len(text) > CONDITION_CHARACTERS:
        message = f"the condition is longer than {CONDITION_CHARACTERS:,} characters"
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
        self.scan(_TOKEN, 0)

    def scan(self, token: re.Pattern[str], start: int) -> None:
        self.tokens = list(token.finditer(self.text, start))[::-1]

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
        if depth > CONDITION_DEPTH:
            message = f"the condition is nested more than {CONDITION_DEPTH} levels deep"
            raise ParseError(0, len(self.text), message, "simplify it")
        if self.accept("!"):
            return Logic("!", (self.negation(depth + 1),))
        left = self.operand(depth, bare_word=False)
        if operator := self.accept(*_COMPARISONS):
            return Comparison(operator, left, self.operand(depth, bare_word=True))
        if self.accept("in"):
            return Comparison("in", left, self.collection(depth))
        if self.accept("matches"):
            return Match(left, self.pattern())
        if [token[0] for token in self.tokens[-2:]] == ["in", "not"]:
            start, end = self.tokens[-1].start(), self.tokens[-2].end()
            hint = 'negate the whole test, as in !("bug" in $issue.json.labels)'
            raise ParseError(start, end, 'conditions have no "not in"', hint)
        return left

    def collection(self, depth: int) -> Tree:
        if not self.ahead.startswith("["):
            return self.operand(depth, bare_word=False)
        self.scan(_LIST_TOKEN, self.tokens[-1].start() + 1)
        items = []
        while self.ahead != "]":
            if not self.tokens or self.tokens[-1].lastgroup == "other":
                hint = "a list holds text, numbers, true, false and null, and ends in ]"
                raise self.unexpected("a value", hint)
            item = self.operand(depth, bare_word=True)
            assert isinstance(item, Constant | TextOperand)
            items.append(item)
            if self.ahead != "]" and not self.accept(","):
                raise self.unexpected('"," or "]"', 'write a list as ["a b", "c"]')
        self.scan(_TOKEN, self.tokens[-1].end())
        return ListOperand(tuple(items))

    def pattern(self) -> TextOperand:
        if not self.tokens or self.tokens[-1].lastgroup != "quoted":
            hint = 'write the regular expression in quotes, as in matches "^fix"'
            raise self.unexpected("a pattern", hint)
        start, end = self.tokens.pop().span()
        return TextOperand(start + 1, end - 1, self.text[start])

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
