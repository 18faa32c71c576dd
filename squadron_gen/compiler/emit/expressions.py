"""Write the model's values as Python expressions."""

import re
from collections.abc import Iterable, Mapping
from typing import assert_never

from squadron_gen.common.filters import spell
from squadron_gen.common.values import Json
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.names import Namespace, joined, snake
from squadron_gen.compiler.emit.unit import Unit, is_optional
from squadron_gen.compiler.model import (
    RUN_VALUES,
    Const,
    ListOf,
    MapOf,
    Need,
    Pipeline,
    Ref,
    Text,
    Value,
)

_BEFORE_BRACE = re.compile(r"(?<!\$)\$+(?=\{)")
_BEFORE_BRACE_OR_END = re.compile(r"(?<!\$)\$+(?=\{|\Z)")
# What a function's body may import, and so what its parameters must not hide.
_IMPORTED = (
    *("text", "as_text", "integer", "choice", "filters", "posted"),
    *("dig", "required", "Phase"),
)
_BODY_NAMES = ("step", *_IMPORTED, *(f"{name}_" for name in _IMPORTED))
FAN_OUT_MODEL = "_fan_out_model"
# The types of what a run keeps, and of what only Squadron's gates read from a result.
_RUN_TYPES = {
    "history": ("History",),
    "last_review": ("Review", "None"),
    **dict.fromkeys(["project", "id", "url", "status"], ("str",)),
}
_FIELD_TYPES = {
    "review": ("Review", "None"),
    "judgment": ("Review", "Verdict", "None"),
}
_FALLIBLE_FILTERS = ("lines", "json", "first", "last", "length", "join", "map", "where")
# How a pipeline spells the fields of a result, where that differs.
_SPELLED = {
    "output": "json",
    "piped": "",
    "piped_stdout": "stdout",
    "raw_stdout": "rawStdout",
    "exit_code": "exitCode",
    "child_session_key": "childSessionKey",
}


def source_need(ref: Ref) -> Need:
    """The need for the value before its filters, which a `default` among them lifts."""
    has_default = any(each.name == "default" for each in ref.filters)
    return Need.OPTIONAL if has_default else ref.need


def _as_written(ref: Ref) -> str:
    root = {"arg": "args", "env": "env"}.get(ref.source, "")
    field = "" if ref.as_printed else _SPELLED.get(ref.field, ref.field)
    path = filter(None, [root, ref.name, field, *ref.path])
    return ".".join(path) + spell(ref.filters)


def source_of(ref: Ref) -> tuple[object, ...]:
    """The same for every mention of the same value."""
    return ref.source, ref.name, ref.field, ref.path, spell(ref.filters)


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
    """What the expressions of a task and of a flow have in common."""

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
        elif ref.source == "run" and name in RUN_VALUES.values():
            name = f"run_{name}"
        is_position = bool(ref.path) and ref.path[-1].isdecimal()
        parts = [each.name for each in ref.filters if not each.arguments][-1:]
        return snake("_".join([name, *ref.path[-2 if is_position else -1 :], *parts]))

    def reference(self, ref: Ref, *, exact: bool = False) -> str:
        """With `exact`, an argument that was left out is told from a null one."""
        raise NotImplementedError

    def filtered(self, code: str, ref: Ref) -> str:
        """The code for a reference's value, passed through its filters."""
        for position, (name, arguments) in enumerate(ref.filters):
            given = [code, *map(literal, arguments)]
            has_default = any(f.name == "default" for f in ref.filters[position:])
            if ref.need is Need.FIELD and name in _FALLIBLE_FILTERS and not has_default:
                given.append("strict=True")
            code = f"{self.unit.use('filters')}.{name}({', '.join(given)})"
        return code

    def read_from(self, result: str, ref: Ref) -> str:
        """The code for the part of a result that a reference reads, before its filters."""
        path = ".".join(ref.path)
        if ref.field != "output" or not path:
            attribute = "printed" if ref.as_printed else ref.field
            return self.dug(f"{result}.{attribute}", ref)
        need = source_need(ref)
        if need is Need.FIELD:
            return f"{result}[{literal(path)}]"
        return f"{result}.get({literal(path)}{', warn=True' * (need is Need.SHOWN)})"

    def dug(self, code: str, ref: Ref) -> str:
        """The code for what a reference's path leads to in a value."""
        if not ref.path:
            return code
        return f"{self.unit.use('dig')}({code}, {literal('.'.join(ref.path))})"

    def is_required(self, ref: Ref) -> bool:
        """Whether the value may be absent, and its step must then not run."""
        if ref.need is not Need.VALUE:
            return False
        if ref.path or ref.filters or ref.source in ("step", "env"):
            return True
        is_argument = ref.source == "arg" and bool(ref.name)
        return is_argument and is_optional(self.pipeline.params[ref.name])

    def required(self, code: str, ref: Ref, function: str = "") -> str:
        if not self.is_required(ref):
            return code
        function = function or self.unit.use("required")
        return f"{function}({code}, {literal(_as_written(ref))})"

    def annotation(self, ref: Ref) -> str:
        """The type of what the reference gives."""
        if ref.filters:
            return self.unit.use("Json")
        if ref.source == "arg" and ref.name and not ref.path:
            return self.unit.annotation(self.pipeline.params[ref.name])
        if ref.source == "loop" and ref.name == FAN_OUT_MODEL and not ref.path:
            return "str"
        is_of_run = ref.source == "run"
        names = _RUN_TYPES.get(ref.name) if is_of_run else _FIELD_TYPES.get(ref.field)
        return " | ".join(
            name if name in ("str", "None") else self.unit.use(name)
            for name in names or ("Json",)
        )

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
            case Text(parts, file=file) if file:
                if all(isinstance(part, str) for part in parts):
                    return self.unit.file_text(file, "".join(map(str, parts)))
                return self.text(value, name)
            case Text((Ref() as only,), is_json=False) if self._is_text(only):
                return self.reference(only)
            case Text((Ref() as only,), is_json=False):
                return f"{self.unit.use('as_text')}({self.reference(only)})"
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
        if ref.filters:
            return False
        if ref.source == "loop" and not ref.path:
            return ref.name == FAN_OUT_MODEL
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

    def instance(self, name: str, values: Mapping[str, Json]) -> str:
        """One of the runtime's classes, made from plain values."""
        arguments = keywords({key: literal(value) for key, value in values.items()})
        return f"{self.unit.use(name)}({', '.join(arguments)})"

    def options(self, options: Mapping[str, Value], name: str) -> dict[str, str]:
        return {key: self.value(item, f"{name}_{key}") for key, item in options.items()}

    def posted(self, value: Value, name: str) -> str:
        """Text for a forge, where the values in it have to stay text."""
        if isinstance(value, Text) and any(isinstance(p, Ref) for p in value.parts):
            return self.text(value, name, call="posted")
        return self.value(value, name)

    def text(self, text: Text, name: str, *, call: str = "text") -> str:
        """`call` is the runtime's function that fills it in."""
        defer_env = call == "deferred"
        labels, names = Namespace(), dict[tuple[object, ...], str]()
        values: dict[str, str] = {}
        parts: list[str | tuple[str]] = []
        for part in text.parts:
            if isinstance(part, str):
                parts.append(part)
            elif defer_env and part.source == "env":
                parts.append((f"env.{part.name}{spell(part.filters)}",))
            else:
                if key_of(part) not in names:
                    names[key_of(part)] = label = labels.claim(self.name_for(part))
                    values[label] = self.reference(part)
                parts.append((names[key_of(part)],))
        if text.file:
            template = self.unit.file_text(text.file, format_string(parts))
        else:
            template = self.unit.text(format_string(parts), self.function.prefix + name)
        call = "json_template" if text.is_json else call
        return f"{self.unit.use(call)}({', '.join([template, *keywords(values)])})"

    def environment(self, env: Mapping[str, Value], name: str) -> dict[str, str]:
        """The `env` option of a container. Its tasks fill in `${env.X}` themselves."""
        pairs = []
        for key, value in env.items():
            parts = value.parts if isinstance(value, Text) else ()
            if any(isinstance(part, Ref) and part.source == "env" for part in parts):
                code = self.text(Text(parts), f"{name}_{key}", call="deferred")
            else:
                code = self.value(value, f"{name}_{key}")
            pairs.append(f"{literal(key)}: {code}")
        return {"env": "{" + ", ".join(pairs) + "}"} if pairs else {}


class ParameterExpressions(Expressions):
    """Inside a tool's function or a task, where each reference becomes a parameter."""

    def __init__(
        self, unit: Unit, pipeline: Pipeline, reserved: Iterable[str] = ()
    ) -> None:
        super().__init__(unit, pipeline)
        self._names = Namespace([*_BODY_NAMES, *reserved])
        self._bound: dict[tuple[object, ...], str] = {}
        self.values: dict[str, Ref] = {}
        self.reads_step = False

    def reference(self, ref: Ref, *, exact: bool = False) -> str:
        if ref.source == "env":
            self.reads_step = True
            # Only the flow can fail a step for a filter, so the outcome is checked.
            is_strict = ref.need is Need.FIELD and ref.filters
            ref = ref._replace(need=Need.VALUE) if is_strict else ref
            code = self.filtered(f"step.env({literal(ref.name)})", ref)
            return self.required(code, ref, "step.required")
        if key_of(ref) not in self._bound:
            name = self._names.claim(self.name_for(ref), "value")
            self._bound[key_of(ref)], self.values[name] = name, ref
        name = self._bound[key_of(ref)]
        if ref.need > self.values[name].need:
            self.values[name] = ref
        return name

    @property
    def parameters(self) -> dict[str, str]:
        """With their annotations."""
        return {name: self.annotation(ref) for name, ref in self.values.items()}
