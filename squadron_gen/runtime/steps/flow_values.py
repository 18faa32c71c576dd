"""The tests and templates that a flow works out itself, as generated code calls them.

Each gives what it gave under an earlier release, where a run has been there before.
"""

from squadron_gen.common import comparisons
from squadron_gen.common.values import ABSENT, Json, json_or_text
from squadron_gen.runtime.session.reading import reads_by_earlier_rules
from squadron_gen.runtime.values.text import fill_json


def truthy(value: Json) -> bool:
    """False for absent, null, false, 0, "", [] and text such as "no"."""
    is_false_word = comparisons.as_boolean(value) is False and isinstance(value, str)
    return comparisons.truthy(value) or (is_false_word and reads_by_earlier_rules())


def equal(left: Json, right: Json) -> bool:
    """Loose equality: 5 equals "5", true equals "yes", and absent equals null."""
    outcome = comparisons.equal(left, right)
    differs = outcome != comparisons.loosely_equal(left, right)
    return not outcome if differs and reads_by_earlier_rules() else outcome


def json_template(template: str, /, **values: Json) -> Json:
    """The JSON that the filled template spells, or its text if it spells none.

    A value between the template's quotes is escaped. Elsewhere an absent one is null.
    """
    filled = fill_json(template, values, nothing="null")
    if any(value is None or value is ABSENT for value in values.values()):
        earlier = fill_json(template, values, nothing="")
        filled = earlier if earlier != filled and reads_by_earlier_rules() else filled
    return json_or_text(filled)
