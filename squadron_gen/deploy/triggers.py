"""Write a trigger's argument so that Prefect starts a run, whatever the event holds.

Left to itself, Prefect prints a null as "None", and starts no run if a template fails.
"""

import json
import re
from collections.abc import Iterator

from jinja2 import Environment, TemplateSyntaxError, nodes

from squadron_gen.common.errors import UserError
from squadron_gen.common.trigger_fields import lacking
from squadron_gen.common.values import ABSENT, Json, plain
from squadron_gen.compiler.model import Param

_ONE_EXPRESSION = re.compile(r"\s*\{\{-?((?:(?!\{\{).)+?)-?\}\}\s*", re.DOTALL)
# With these, the template's author has seen to a missing field.
_GUARDS = (nodes.If, nodes.CondExpr, nodes.Or, nodes.And, nodes.Test)
# By the argument's type, how the variable `value` becomes the JSON that Prefect reads.
_AS_JSON = {
    "string": "(value if value is string else value | tojson) | tojson",
    "object": 'value if value is string and (value | trim)[:1] in ("[", "{")'
    " else value | tojson",
}


def has_template(value: Json) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(map(has_template, items))
    return isinstance(value, str) and "{{" in value


def trigger_parameter(value: Json, param: Param, deployed: Json) -> Json:
    """`deployed` is the argument's value under `deploy.args`, or ABSENT."""
    if not (isinstance(value, str) and has_template(value)):
        return _nested(value)
    default = param.default if deployed is ABSENT else deployed
    if default is ABSENT and not param.required:
        default = None  # To a flow, that is an argument left out.
    return _template(value, param.type, default)


def _nested(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _nested(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_nested, value))
    if isinstance(value, str) and has_template(value):
        return _template(value, None, ABSENT)
    return value


def _template(text: str, kind: str | None, default: Json) -> Json:
    def otherwise(field: str) -> str:
        stand_in = [lacking(field)] if kind == "object" else lacking(field)
        value = stand_in if default is ABSENT else plain(default)
        return f"{{{{ {json.dumps(json.dumps(value))} }}}}"

    try:
        tests = dict(_missing_tests(Environment().parse(text)))
    except TemplateSyntaxError as error:
        raise UserError(f'the trigger\'s "{text}" is no template: {error}') from None
    if only := _ONE_EXPRESSION.fullmatch(text):
        source = only[1].strip()
        evaluate = f"{{% set value = {source} %}}"
    else:
        source, evaluate = text, f"{{% set value %}}{text}{{% endset %}}"
    template = (
        f"{evaluate}{{% if value is undefined or value is none %}}{otherwise(source)}"
        # An id or a time is no JSON.
        "{% else %}{% set value = value if value is number or value is sequence"
        f" else value | string %}}{{{{ {_AS_JSON.get(kind or '', 'value | tojson')} }}}}"
        "{% endif %}"
    )
    for test, field in tests.items() if [*tests.values()] != [source] else ():
        template = (
            f"{{% if {test} %}}{otherwise(field)}{{% else %}}{template}{{% endif %}}"
        )
    rendered = {"__prefect_kind": "jinja", "template": template}
    return {"__prefect_kind": "json", "value": rendered}


def _missing_tests(node: nodes.Node) -> Iterator[tuple[str, str]]:
    """For each field of the event that is needed: a test for its lack, and its name."""
    match node:
        case _ if field := _field(node):
            yield f"{field} is undefined or {field} is none", field
        case nodes.Filter(name="default" | "d", node=nodes.Node() as inner):
            # Jinja's default covers a null only if it is given a second argument.
            if (field := _field(inner)) and not (node.args[1:] or node.kwargs):
                yield f"{field} is none", field
        case nodes.Call(node=nodes.Getattr(node=owner)):
            yield from _missing_tests(owner)
        case _ if not isinstance(node, _GUARDS):
            for child in node.iter_child_nodes():
                yield from _missing_tests(child)


def _field(node: nodes.Node) -> str | None:
    """Such as `event.payload.files[0]`, if the node is no more than that."""
    match node:
        case nodes.Name(name="event"):
            return "event"
        case nodes.Getattr(node=inner, attr=name) if owner := _field(inner):
            return f"{owner}.{name}"
        case nodes.Getitem(node=inner, arg=nodes.Const(value=key)) | nodes.Call(
            node=nodes.Getattr(node=inner, attr="get"), args=[nodes.Const(value=key)]
        ) if owner := _field(inner):
            return f"{owner}[{json.dumps(key, ensure_ascii=False)}]"
    return None
