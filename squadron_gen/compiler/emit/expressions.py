"""Write the model's values as Python expressions."""

import re
from collections.abc import Iterable, Mapping
from typing import assert_never

from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.names import Namespace, joined, snake
from squadron_gen.compiler.emit.unit import Unit, is_optional
from squadron_gen.compiler.model import Const, ListOf, MapOf, Pipeline, Ref, Text, Value

_BEFORE_BRACE = re.compile(r"(?<!\$)\$+(?=\{)")
_BEFORE_BRACE_OR_END = re.compile(r"(?<!\$)\$+(?=\{|\Z)")


def source_of(ref: Ref) -> tuple[object, ...]:
    """The same for every mention of the same value."""
    return ref.source, ref.name, ref.field, ref.path


def key_of(ref: Ref) -> tuple[object, ...]:
    """The same for every mention that gives the same text."""
    return *source_of(ref), ref.as_printed


def keywords(options: Mapping[str, str]) -> list[str]:
    return [f"{name}={code}" for name, code in options.items()]


def format_string(parts: Iterable[str | tuple[str]]) -> str:
    """The text that the runtime's formatter reads. A tuple holds a value's name."""
    out, pending = "", ""
    for part in parts:
        if isinstance(part, str):
            pending += part
        else:
            out += _BEFORE_BRACE_OR_END.sub(r"\g<0>\g<0>", pending) + f"${{{part[0]}}}"
            pending = ""
    return out + _BEFORE_BRACE.sub(r"\g<0>\g<0>", pending)


class Expressions:
    """Expressions in the body of a pipeline's function."""

    def __init__(self, unit: Unit, pipeline: Pipeline) -> None:
        self.unit, self.pipeline = unit, pipeline
        self.function = unit.functions[pipeline]

    def label(self, step_id: str) -> str:
        """What the names that belong to this step start with."""
        return self.function.labels.get(step_id, step_id)

    def name_for(self, ref: Ref) -> str:
        name = self.label(ref.name) if ref.source == "step" else ref.name or "args"
        if ref.field not in ("", "output"):
            name = joined(name, ref.field)
        is_position = bool(ref.path) and ref.path[-1].isdecimal()
        return snake("_".join([name, *ref.path[-2 if is_position else -1 :]]))

    def reference(self, ref: Ref, *, exact: bool = False) -> str:
        """With `exact`, an argument that was left out is told from a null one."""
        path = ".".join(ref.path)
        match ref.source:
            case "env":
                return f"run.env({literal(ref.name)})"
            case "run":
                return f"run.{ref.name}"
            case "step" if ref.field == "output" and path:
                return f"run[{literal(ref.name)}].get({literal(path)})"
            case "step":
                field = "printed" if ref.as_printed else ref.field
                code = f"run[{literal(ref.name)}].{field}"
            case "loop":
                code = self.function.loop_variables[ref.name]
            case "arg" if not ref.name:
                every = {n: ref._replace(name=n) for n in self.pipeline.params}
                code = Expressions.mapping(self, every, "")
            case "arg":
                code = self.function.params[ref.name]
                if exact and not path and is_optional(self.pipeline.params[ref.name]):
                    return f"run.given({literal(code)}, {code})"
        return f"{self.unit.use('dig')}({code}, {literal(path)})" if path else code

    def value(self, value: Value, name: str) -> str:
        """`name` is for a constant, should the value need one."""
        match value:
            case Const(data):
                return self.unit.data(data, self.function.prefix + name)
            case Ref():
                return self.reference(value, exact=True)
            case Text(choice=field) if field:
                text = self.value(value._replace(choice=""), name)
                return f"{self.unit.use('choice')}({literal(field)}, {text})"
            case Text((Ref() as only,), is_json=False) if self._is_text(only):
                return self.reference(only)
            case Text():
                return self.text(value, name)
            case ListOf(items):
                return "[" + ", ".join(self.value(item, name) for item in items) + "]"
            case MapOf(entries):
                return self.mapping(entries, name)
        assert_never(value)

    def setting(self, value: str | Text, name: str) -> str:
        """A field that is written out, or else is a param's."""
        return self.value(value, name) if isinstance(value, Text) else literal(value)

    def _is_text(self, ref: Ref) -> bool:
        if ref.source != "arg" or ref.path or not ref.name:
            return False
        param = self.pipeline.params[ref.name]
        return param.type == "string" and not is_optional(param)

    def mapping(self, entries: Mapping[str, Value], name: str) -> str:
        pairs = (
            f"{literal(key)}: {self.value(item, f'{name}_{key}')}"
            for key, item in entries.items()
        )
        return "{" + ", ".join(pairs) + "}"

    def options(self, options: Mapping[str, Value], name: str) -> dict[str, str]:
        return {key: self.value(item, f"{name}_{key}") for key, item in options.items()}

    def text(self, text: Text, name: str, *, defer_env: bool = False) -> str:
        labels, names = Namespace(), dict[tuple[object, ...], str]()
        values: dict[str, str] = {}
        parts: list[str | tuple[str]] = []
        for part in text.parts:
            if isinstance(part, str):
                parts.append(part)
            elif defer_env and part.source == "env":
                parts.append((f"env.{part.name}",))
            else:
                if key_of(part) not in names:
                    names[key_of(part)] = label = labels.claim(self.name_for(part))
                    values[label] = self.reference(part)
                parts.append((names[key_of(part)],))
        template = self.unit.text(format_string(parts), self.function.prefix + name)
        call = "deferred" if defer_env else "json_template" if text.is_json else "text"
        return f"{self.unit.use(call)}({', '.join([template, *keywords(values)])})"

    def environment(self, env: Mapping[str, Value], name: str) -> dict[str, str]:
        """The `env` option of a container. Its tasks fill in `${env.X}` themselves."""
        pairs = []
        for key, value in env.items():
            parts = value.parts if isinstance(value, Text) else ()
            if any(isinstance(part, Ref) and part.source == "env" for part in parts):
                code = self.text(Text(parts), f"{name}_{key}", defer_env=True)
            else:
                code = self.value(value, f"{name}_{key}")
            pairs.append(f"{literal(key)}: {code}")
        return {"env": "{" + ", ".join(pairs) + "}"} if pairs else {}
