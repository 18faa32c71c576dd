"""The tests and templates that a flow works out itself, as generated code calls them.

Each gives what it gave under an earlier release, where a run has been there before.
A test sees the secrets in a value. It asks for them only where their masks cannot tell.
"""

from squadron_gen.common import comparisons
from squadron_gen.common.masking import PARSED, comparable, flags_of, true_length
from squadron_gen.common.values import ABSENT, Json, json_or_text
from squadron_gen.runtime.session.reading import reads_by_earlier_rules, unmasked
from squadron_gen.runtime.values.text import fill_json

_LONGEST_FALSE_WORD = len("false")


def truthy(value: Json) -> bool:
    """False for absent, null, false, 0, "", [] and text such as "no"."""
    if isinstance(value, str) and true_length(value.strip()) <= _LONGEST_FALSE_WORD:
        value = unmasked(value)
    is_false_word = comparisons.as_boolean(value) is False and isinstance(value, str)
    return comparisons.truthy(value) or (is_false_word and reads_by_earlier_rules())


def equal(left: Json, right: Json) -> bool:
    """Loose equality: 5 equals "5", true equals "yes", and absent equals null."""
    if not _masks_can_tell(left, right):
        left, right = unmasked(left), unmasked(right)
    outcome = comparisons.equal(left, right)
    differs = outcome != comparisons.loosely_equal(left, right)
    return not outcome if differs and reads_by_earlier_rules() else outcome


def _masks_can_tell(left: Json, right: Json) -> bool:
    if any(side is None or side is ABSENT for side in (left, right)):
        return True
    if not (isinstance(left, str) and isinstance(right, str)):
        return False
    if PARSED in flags_of(left) + flags_of(right):
        return False
    is_same = comparable(left) == comparable(right)
    return is_same or true_length(left) != true_length(right)


def number(value: Json) -> float:
    """The value as a number. One that has none is NaN, so every ordering is false."""
    return comparisons.number(unmasked(value))


def json_template(template: str, /, **values: Json) -> Json:
    """The JSON that the filled template spells, or its text if it spells none.

    A value between the template's quotes is escaped. Elsewhere an absent one is null.
    """
    filled = fill_json(template, values, nothing="null")
    if any(value is None or value is ABSENT for value in values.values()):
        earlier = fill_json(template, values, nothing="")
        filled = earlier if earlier != filled and reads_by_earlier_rules() else filled
    return json_or_text(filled)
