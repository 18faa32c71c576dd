"""The tests and templates that a flow works out itself, as generated code calls them.

Each gives what it gave under an earlier release, where a run has been there before.
A test sees the secrets in a value. It asks for them only where their masks cannot tell.
"""

from squadron_gen.common import comparisons
from squadron_gen.common.masking import PARSED, comparable, flags_of, true_length
from squadron_gen.common.values import ABSENT, Json, json_or_text
from squadron_gen.runtime.session.reading import (
    fail_reader,
    reads_by_earlier_rules,
    unmasked,
)
from squadron_gen.runtime.values.text import fill_json

_LONGEST_FALSE_WORD = len("false")


def truthy(value: Json) -> bool:
    """False for absent, null, false, 0, "", [] and text such as "no"."""
    if isinstance(value, str) and true_length(value.strip()) <= _LONGEST_FALSE_WORD:
        value = unmasked(value)
    is_false_word = comparisons.as_boolean(value) is False and isinstance(value, str)
    return comparisons.truthy(value) or (is_false_word and reads_by_earlier_rules())


def has_items(value: Json) -> bool:
    """Return whether a `${...}` counts as true. An empty list is false."""
    if value == []:
        return reads_by_earlier_rules()
    return truthy(comparisons.literal(value))


def is_in(part: Json, whole: Json) -> bool:
    """Return whether a value is an item of a list, a key of a map or a part of a text."""
    if not isinstance(whole, list):
        return comparisons.contains(unmasked(whole), unmasked(part))
    if any(isinstance(item, dict) for item in whole) and not isinstance(part, dict):
        advice = (
            'name a key of theirs, as in "bug" in ${step.json.labels | map("name")}'
        )
        fail_reader(f'"in" cannot look through a list of maps; {advice}')
    return comparisons.contains(whole, part, _is_same_item)


def _is_same_item(part: Json, item: Json) -> bool:
    return part == item if isinstance(part, dict | list) else equal(part, item)


def matches(value: Json, pattern: str) -> bool:
    """Whether the regular expression is found in the text, or in any item of a list."""
    return comparisons.matches(unmasked(value), pattern)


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
    """Return the value as a number. Any other value gives NaN, so `<` and `>` are false."""
    return comparisons.number(unmasked(value))


def json_template(template: str, /, **values: Json) -> Json:
    """Fill in the template, and parse it as JSON. If it is not JSON, return its text.

    A value inside the template's quotes is escaped. Outside them, an absent value becomes
    null.
    """
    filled = fill_json(template, values, nothing="null")
    if any(value is None or value is ABSENT for value in values.values()):
        earlier = fill_json(template, values, nothing="")
        filled = earlier if earlier != filled and reads_by_earlier_rules() else filled
    return json_or_text(filled)
