"""Write conditions as Python tests, with the reference's loose rules made visible."""

from squadron_gen.common.comparisons import truthy
from squadron_gen.compiler.emit.expressions import Expressions, key_of
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.folding import simplify
from squadron_gen.compiler.membership import searches_a_value
from squadron_gen.compiler.model import (
    Condition,
    Const,
    Need,
    Operation,
    ReadAsLiteral,
    Ref,
    Text,
    terms,
)

_WORDS = {"&&": " and ", "||": " or "}
_FUNCTIONS = {"in": "is_in", "matches": "matches"}
_NEVER_GIVE_LISTS = ("length", "join", "truncate")


def may_fail(test: Condition | None) -> bool:
    """Whether it reads a field or a filter's outcome that has to be there."""
    if test and searches_a_value(simplify(test)):
        return True
    refs: list[Ref] = []
    for term in terms(simplify(test)) if test else ():
        text = term.text if isinstance(term, ReadAsLiteral) else term
        parts = text.parts if isinstance(text, Text) else (text,)
        refs += (part for part in parts if isinstance(part, Ref))
    strict = (ref for ref in refs if ref.need is Need.FIELD)
    return any(ref.filters or (ref.field == "output" and ref.path) for ref in strict)


def without_places(value: object) -> object:
    """Equal for two conditions that differ only in where they are written."""
    if isinstance(value, Ref):
        return key_of(value), value.target, value.need
    if isinstance(value, tuple):
        return type(value), *map(without_places, value)
    return type(value), value


class Conditions:
    def __init__(self, write: Expressions) -> None:
        self.write, self.use = write, write.unit.use

    def checked(self, test: Condition, *step: str, inside: str = "") -> str:
        """For a test that is no step's `when`. A missing field fails the container.

        For a restart it fails the `step`: the code for its id, and for any `onError`.
        """
        if not may_fail(test):
            return self.test(test, inside=inside)
        return f"{self.use('checked')}({', '.join([self.test(test), *step])})"

    def test(self, test: Condition, *, inside: str = "", negate: bool = False) -> str:
        """`inside` is the operator around it, which decides on parentheses."""
        match simplify(test):
            case Const(value):
                return literal(truthy(value) != negate)
            case Operation("!", (operand,)):
                return self.test(operand, inside=inside, negate=not negate)
            case Operation("&&" | "||", (only,)):
                return self.test(only, inside=inside, negate=negate)
            case Operation("&&" | "||" as sign, operands):
                code = _WORDS[sign].join(self.test(o, inside=sign) for o in operands)
                if negate:
                    return f"not ({code})"
                return f"({code})" if inside not in ("", sign) else code
            case Operation("==" | "!=" as sign, (left, right)):
                return self._equality(left, right, (sign == "!=") != negate)
            case Operation("in" | "matches" as sign, operands):
                arguments = ", ".join(map(self._as_printed, operands))
                code = f"{self.use(_FUNCTIONS[sign])}({arguments})"
            case ReadAsLiteral(Text((Ref() as ref,))) if self._may_be_list(ref):
                code = f"{self.use('has_items')}({self.write.value(ref, 'operand')})"
            case Operation(sign, (left, right)):
                code = f"{self._number(left)} {sign} {self._number(right)}"
            case Ref() as ref if self._type(ref) == "boolean":
                code = self.write.reference(ref)
            case other:
                code = f"{self.use('truthy')}({self._operand(other)})"
        return f"not {code}" if negate else code

    def _equality(self, left: Condition, right: Condition, negate: bool) -> str:
        match left, right:
            case Ref("step", field="status", path=()) as ref, Const(
                "completed" | "failed" as status
            ):
                return "not " * negate + self.write.reference(
                    ref._replace(field=status, as_printed=False)
                )
        if isinstance(left, Ref) and self._is_plain_comparison(left, right):
            return f"{self._operand(left)} {'!=' if negate else '=='} {self._operand(right)}"
        code = f"{self.use('equal')}({self._operand(left)}, {self._operand(right)})"
        return f"not {code}" if negate else code

    def _is_plain_comparison(self, left: Ref, right: Condition) -> bool:
        """Whether Python's `==` is right. It would see a mask where `equal` sees a secret."""
        if not (isinstance(right, Const) and isinstance(right.value, str)):
            return False
        may_hold_secret = left.source != "run" and left.field not in ("status", "error")
        return self._type(left) == "string" and not (may_hold_secret and right.value)

    def _number(self, operand: Condition) -> str:
        if isinstance(operand, Const) and type(operand.value) in (int, float):
            return literal(operand.value)
        return f"{self.use('number')}({self._operand(operand, exact=True)})"

    def _as_printed(self, operand: Condition) -> str:
        """For a test of text, in which a version such as 3.10 is not the number 3.1."""
        if isinstance(operand, Ref):
            return self.write.reference(operand)
        return self._operand(operand)

    def _operand(self, operand: Condition, *, exact: bool = False) -> str:
        match operand:
            case Const(value):
                return literal(value)
            case Ref():
                return self.write.reference(
                    operand._replace(as_printed=False), exact=exact
                )
            case ReadAsLiteral(text):
                only = text.parts[0] if len(text.parts) == 1 else text
                assert not isinstance(only, str)
                return f"{self.use('literal')}({self.write.value(only, 'operand')})"
            case Operation():
                return f"{self.use('truthy')}({self.test(operand)})"
        return self.write.value(operand, "operand")

    def _may_be_list(self, ref: Ref) -> bool:
        if names := [each.name for each in ref.filters if each.name != "default"]:
            return names[-1] not in _NEVER_GIVE_LISTS
        return self._type(ref) in (None, "object")

    def _type(self, ref: Ref) -> str | None:
        """The type that a reference is sure to have, unless it is absent."""
        if ref.path:
            return None
        if ref.source == "arg" and ref.name:
            return self.write.pipeline.params[ref.name].type
        if ref.source == "run" and ref.name in ("id", "url", "status"):
            return "string"
        if ref.field in ("approved", "skipped"):
            return "boolean"
        is_text = ref.source == "env" or ref.field in (
            "status",
            "stdout",
            "raw_stdout",
            "stderr",
            "error",
        )
        return "string" if is_text else None
