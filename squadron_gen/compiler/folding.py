"""Work out the parts of a condition that are known before a run."""

import operator

from squadron_gen.common.comparisons import contains, equal, matches, number, truthy
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler.model import Condition, Const, Operation, Ref

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def simplify(test: Condition) -> Condition:
    """The same test, with whatever is known now worked out."""
    if not isinstance(test, Operation):
        return test
    sign, operands = test.operator, [simplify(each) for each in test.operands]
    known = [each.value for each in operands if isinstance(each, Const)]
    if sign in ("&&", "||"):
        decisive = sign == "||"
        if any(truthy(value) == decisive for value in known):
            return Const(decisive)
        rest = tuple(each for each in operands if not isinstance(each, Const))
        return Operation(sign, rest) if rest else Const(not decisive)
    if len(known) < len(operands):
        return Operation(sign, tuple(operands))
    return Const(_evaluate(sign, known))


def _evaluate(sign: str, values: list[Json]) -> bool:
    if sign == "!":
        return not truthy(values[0])
    if sign == "in":
        return contains(values[1], values[0])
    if sign == "matches":
        return matches(values[0], as_text(values[1]))
    if sign in _ORDERINGS:
        return bool(_ORDERINGS[sign](*map(number, values)))
    return equal(*values) == (sign == "==")


def known_outcome(test: Condition) -> bool | None:
    simple = simplify(test)
    return truthy(simple.value) if isinstance(simple, Const) else None


def outcome_with(test: Condition, operand: Condition, value: Json) -> bool | None:
    """What the test comes to if this operand of it has this value."""

    def replaced(term: Condition) -> Condition:
        if isinstance(term, Operation):
            return Operation(term.operator, tuple(map(replaced, term.operands)))
        return Const(value) if is_same(term, operand) else term

    return known_outcome(replaced(test))


def is_same(one: Condition, other: Condition) -> bool:
    """Whether two operands read the same value, wherever each is written."""
    if isinstance(one, Ref) and isinstance(other, Ref):
        return one._replace(span=other.span, need=other.need) == other
    return one is other
