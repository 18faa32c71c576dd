"""What the checks and analyses need to know of a condition's `in`."""

from collections.abc import Iterator

from squadron_gen.compiler.model import Condition, Const, Operation, Ref, terms


def equalities(term: Condition) -> Iterator[Operation]:
    """The term if it is `==` or `!=`, or each `==` that `$x in [a, b]` stands for."""
    match term:
        case Operation("==" | "!=", _):
            yield term
        case Operation("in", (sought, Const(list(options)))):
            yield from (Operation("==", (sought, Const(each))) for each in options)


def searches_a_value(test: Condition | None) -> bool:
    """Whether it has an `in` that fails its step if the value is a list of maps."""
    for term in terms(test) if test else ():
        match term:
            case Operation("in", (_, Ref(source="arg" | "loop" | "step"))):
                return True
    return False
