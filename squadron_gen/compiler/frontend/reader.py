"""Turn a step's text and data into values and conditions of the model."""

import re
from functools import cache
from typing import Literal

from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.common.patterns import compile_pattern
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.frontend.filters import NO_REFERENCES, read_filters
from squadron_gen.compiler.frontend.needs import need_at, need_of
from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.resolver import FileScope, Mention, Resolver
from squadron_gen.compiler.membership import equalities
from squadron_gen.compiler.model import (
    Condition,
    Const,
    Need,
    Reading,
    Ref,
    Text,
    Value,
)
from squadron_gen.syntax import conditions
from squadron_gen.syntax.diagnostics import ParseError, Report
from squadron_gen.syntax.document import Item
from squadron_gen.syntax.placeholders import (
    PATH,
    BadPlaceholder,
    WrittenReference,
    bare_reference,
    scan,
)

_STATUSES = ("completed", "failed", "skipped", "waiting_approval")
_GIVE_FLAGS = ("run", "wait", "python", "gate")
_LEADING_REFERENCE = re.compile(rf"\s*\$({PATH})")
_UNBRACED = re.compile(rf"(?<![\w$\\])\$({PATH})")
_REFERENCE_AS_ARGUMENT = re.compile(r"\|\s*\w+\s*\([^()]*\$")
_ESCAPE = re.compile(r"""\\(["'\\])""")


class Reader:
    """Reads for one step, and remembers each reference that the step makes."""

    def __init__(self, names: FileScope, entry: OutlineEntry | None) -> None:
        self.names, self.report = names, names.report
        self.resolver = Resolver(names, entry)
        self.readings: list[Reading] = []
        self.choices: list[model.Choice] = []
        self._params = bool(entry and entry.form and entry.form.squadron)
        self._role: Literal["value", "condition", "restart"] = "value"
        # How the operand of a condition that is being read is tested.
        self._test: Literal["bare", "null", "comparison"] = "comparison"

    def reference(
        self, item: Item, mention: WrittenReference, offset: int = 0
    ) -> Ref | None:
        span = item.locate(offset + mention.start, offset + mention.end)
        root, rest = mention.path[0], mention.path[1:]
        if mention.form == "param" and mention.path == ("_project",):
            return Ref("run", "project", (), span)
        if mention.form == "param" and root not in self.resolver.loop_variables:
            # Squadron leaves a placeholder that nobody fills as it was written.
            ref: Ref | None = self.resolver.argument(root, rest, span, f"{{{root}}}")
        else:
            ref = self.resolver.resolve(mention.path, span)
        filters = read_filters(mention, span, self.report)
        if ref:
            ref = ref._replace(filters=filters)
            ref = ref._replace(need=self._need(ref, item))
            self.readings.append(Reading(ref, self._role))
            if self.names.mentions is not None:
                start, entry = offset + mention.start, self.resolver.entry
                self.names.mentions.append(
                    Mention(ref, item, start, mention.path, entry)
                )
        return ref

    def _need(self, ref: Ref, item: Item) -> Need:
        entry = self.resolver.entry
        if self._role == "value":
            return need_of(ref, need_at(item, entry), entry)
        target = ref.source == "step" and self.names.outline.find(ref.name, entry)
        # Code leaves out a flag that is not set. An agent may just have forgotten it.
        is_flag = self._test == "bare" and target and target[0].kind in _GIVE_FLAGS
        is_lenient = is_flag or self._test == "null"
        return need_of(ref, Need.OPTIONAL if is_lenient else Need.FIELD, entry)

    def text(self, item: Item, start: int = 0, end: int | None = None) -> Const | Text:
        """Text in which `${...}` is filled in."""
        written = item.text[start:end]
        self.check_bare_references(item, start, end)
        parts: list[str | Ref] = []
        for piece in scan(written, params=self._params):
            if isinstance(piece, BadPlaceholder):
                span = item.locate(start + piece.start, start + piece.end)
                hint = 'write ${step.json.key} or ${args.name}, or "$${" for a literal "${"'
                hint = Hint(hint, Fix("${", "$${"))
                if _REFERENCE_AS_ARGUMENT.search(written, piece.start, piece.end):
                    hint = NO_REFERENCES
                self.report.error(span, "this placeholder is not a reference", hint)
            elif isinstance(piece, str):
                parts.append(piece)
            else:
                parts += self._placeholder(item, piece, start)
        if all(isinstance(part, str) for part in parts):
            return Const("".join(map(str, parts)))
        return Text(tuple(parts))

    def check_bare_references(
        self,
        item: Item,
        start: int = 0,
        end: int | None = None,
        *,
        in_shell: bool = False,
    ) -> None:
        is_variable = cache(lambda name: self.is_variable(name, item.text))
        for found in _UNBRACED.finditer(item.text, start, end or len(item.text)):
            path = tuple(found[1].split("."))
            if not self.resolver.is_surely_ours(path):
                continue
            if in_shell and is_variable(path[0]):
                continue
            fate = "is left to the shell" if in_shell else "stays as it is in text"
            braced = f"${{{found[1]}}}"
            hint = Hint(f"write {braced} for its value", Fix(found[0], braced))
            problem = item.locate(*found.span()), f"{found[0]} {fate}", hint
            # Other languages have `$item` and `$env.X` too, and a command quotes those.
            is_foreign = path[0] == "env" or path[0] in self.resolver.loop_variables
            is_expanded = in_shell and item.text.count("'", 0, found.start()) % 2 == 0
            if is_foreign and not is_expanded:
                self.report.warn(*problem)
            else:
                self.report.error(*problem, since=2)

    def is_variable(self, name: str, command: str) -> bool:
        """Whether the command or an `env` may set it. So may jq, which has `$env` too."""
        if re.search(r"\bjq\b", command) or sets_variable(command, name):
            return True
        entry = self.resolver.entry
        root = entry and entry.item.document.root
        while entry and not entry.item["env"][name]:
            entry = entry.parent
        return bool(entry or (root and root["env"][name]))

    def _placeholder(
        self, item: Item, mention: WrittenReference, offset: int
    ) -> list[str | Ref]:
        start, end, root = offset + mention.start, offset + mention.end, mention.path[0]
        known = root in self.names.params or root in self.resolver.loop_variables
        if mention.form == "param" and mention.path[1:] and not known:
            return [item.text[start:end]]
        prefix: list[str | Ref] = []
        is_param = len(mention.path) == 1 and root in self.names.params
        if self._params and mention.form == "braced" and is_param:
            # To Squadron, "${price}" is a dollar sign and then a placeholder.
            prefix = [] if mention.filters else ["$"]
            mention = mention._replace(form="param")
        ref = self.reference(item, mention, offset)
        return [*prefix, ref] if ref else []

    def value(self, item: Item) -> Value:
        """Data in which a bare or filtered reference keeps its type, and text is filled in."""
        if item.is_map:
            entries = item.entries().items()
            return model.MapOf({key: self.value(entry) for key, entry in entries})
        if item.is_list:
            for each in item.items():
                check_number(each, self.report)
            return model.ListOf(tuple(map(self.value, item.items())))
        if not item.is_text:
            return Const(item.data())
        if mention := bare_reference(item.text):
            return self.reference(item, mention) or Const(None)
        leading = _LEADING_REFERENCE.match(item.text)
        if leading and self.resolver.knows(tuple(leading[1].split("."))):
            hint = f"write ${{{leading[1]}}} in text; a list position is .0, not [0]"
            if not item.text.startswith("[", leading.end()):
                hint = Hint(hint, Fix(f"${leading[1]}", f"${{{leading[1]}}}"))
            self.report.error(item.span, "a bare reference must stand alone", hint)
            return self.text(item, leading.end())
        match text := self.text(item):
            case Text((Ref() as only,)) if only.filters:
                return only
        return text

    def environment(self, *maps: Item) -> dict[str, Value]:
        found = {name: item for env in maps for name, item in env.entries().items()}
        for name, item in found.items():
            check_variable(name, item, self.report)
        return {name: self.text(item) for name, item in found.items() if item}

    def condition(self, item: Item, *, restart: bool = False) -> Condition:
        if not item:
            return Const(True)
        self._role = "restart" if restart else "condition"
        try:
            return self._lower(item, conditions.parse_condition(item.text))
        except ParseError as error:
            span = item.locate(error.start, error.end)
            self.report.error(span, error.message, error.hint)
            return Const(True)
        finally:
            self._role = "value"

    def _lower(
        self,
        item: Item,
        tree: conditions.Tree,
        test: Literal["bare", "null", "comparison"] = "bare",
    ) -> Condition:
        self._test = test
        match tree:
            case conditions.Constant(value):
                return Const(value)
            case WrittenReference():
                return self.reference(item, tree) or Const(None)
            case conditions.TextOperand(start, end, quote):
                return _operand(self.text(item, start, end), quoted=bool(quote))
            case conditions.ListOperand(items):
                return Const([self._list_item(item, each) for each in items])
            case conditions.Match(subject, pattern):
                operator = "matches"
                text = _keeping_type(self._lower(item, subject, "comparison"))
                operands: tuple[Condition, ...] = (text, self._pattern(item, pattern))
            case conditions.Logic(operator, trees):
                operands = tuple(self._lower(item, inner) for inner in trees)
            case conditions.Comparison(operator, left, right):
                has_null = any(map(_is_null, (left, right)))
                is_equality = operator in ("==", "!=", "in")
                test = "null" if has_null and is_equality else "comparison"
                operands = tuple(
                    self._lower(item, side, test) for side in (left, right)
                )
                if operator == "in":
                    operands = tuple(map(_keeping_type, operands))
        operation = model.Operation(operator, operands)
        for equality in equalities(operation):
            self._check_status(*equality.operands)
        return operation

    def _list_item(
        self, item: Item, tree: conditions.Constant | conditions.TextOperand
    ) -> Json:
        if isinstance(tree, conditions.Constant):
            return tree.value
        lowered = self._lower(item, tree, "comparison")
        if isinstance(lowered, Const):
            return lowered.value
        hint = "compare with == and join the tests with ||"
        raise ParseError(tree.start, tree.end, "a list here takes no references", hint)

    def _pattern(self, item: Item, written: conditions.TextOperand) -> Const:
        start, end, _ = written
        for piece in scan(item.text[start:end], params=self._params):
            if isinstance(piece, WrittenReference) and self._is_filled_in(piece):
                hint = "to look for a value in text, write $part in $text"
                raise ParseError(start, end, "a pattern takes no references", hint)
        pattern = _ESCAPE.sub(r"\1", item.text[start:end])
        try:
            compile_pattern(pattern)
        except ValueError as error:
            hint = r"write \( for a plain (; there is no look-around or backreference"
            message = f"this pattern cannot be used: {error}"
            raise ParseError(start, end, message, hint) from None
        return Const(pattern)

    def _is_filled_in(self, mention: WrittenReference) -> bool:
        r"""Braces in a pattern, as in `\p{Greek}`, are no param unless one has that name."""
        known = (*self.names.params, *self.resolver.loop_variables)
        return mention.form != "param" or mention.path[0] in known

    def _check_status(self, left: Condition, right: Condition) -> None:
        is_status = isinstance(left, Ref) and left.field == "status"
        word = right.value if isinstance(right, Const) else None
        if isinstance(left, Ref) and is_status and word and word not in _STATUSES:
            hint = suggest(str(word), _STATUSES)
            hint += f"; the output's own key is ${left.name}.json.status"
            self.report.error(left.span, f'a status is never "{word}"', hint, since=2)


def _keeping_type(operand: Condition) -> Condition:
    """A `${...}` that stands alone is its value, so that a list stays one."""
    match operand:
        case model.ReadAsLiteral(Text((Ref() as only,))):
            return only
        case model.ReadAsLiteral(text):
            return text
    return operand


def _is_null(tree: conditions.Tree) -> bool:
    if isinstance(tree, conditions.ListOperand):
        return any(map(_is_null, tree.items))
    return isinstance(tree, conditions.Constant) and tree.value is None


def sets_variable(command: str, name: str) -> bool:
    word = re.escape(name)
    return bool(re.search(rf"\b{word}=|\b(for|read)\b[ \w-]{{0,80}} {word}\b", command))


def check_number(item: Item, report: Report) -> None:
    """Refuse a number that would go into text otherwise than it is written."""
    if (
        item.is_map
        or item.is_list
        or not isinstance(number := item.data(), int | float)
    ):
        return
    if item.text[-1].isdigit() and as_text(number) != item.text:
        message = f"{item.text} is read as the number {as_text(number)}"
        hint = f"write {as_text(number)}, or put it in quotes if it is text"
        report.error(item.span, message, hint, since=2)


def check_variable(name: str, item: Item, report: Report) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        hint = "use letters, digits and _, and do not start with a digit"
        message = f'"{name}" cannot name an environment variable'
        report.error(item.key_span, message, hint)


def _operand(text: Const | Text, *, quoted: bool) -> Condition:
    if not quoted:
        return model.ReadAsLiteral(text) if isinstance(text, Text) else text
    if isinstance(text, Const):
        return Const(_ESCAPE.sub(r"\1", as_text(text.value)))
    parts = (_ESCAPE.sub(r"\1", p) if isinstance(p, str) else p for p in text.parts)
    return Text(tuple(parts))
