"""Write five pages of docs/reference/ from the JSON Schemas and the click commands."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from squadron_gen.cli import squadron

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by scripts/generate_reference.py. Do not edit. -->"
Schema = dict[str, Any]

TYPES = {
    "string": "text",
    "integer": "whole number",
    "array": "list",
    "object": "map",
}
# Headings for the definitions whose names are not what people write.
TITLES = {
    "bindings": "binding",
    "call": "pipeline",
    "fanOut": "fan_out",
    "field": "gate field",
    "gitBranch": "branch in git",
    "longStep": "step in long form",
    "loop": "loop over items",
    "ownLoop": "loop of one step",
    "phase": "design, tasks, implement",
    "repeat": "loop in rounds",
    "server": "MCP server",
    "toolArgument": "tool argument",
    "verdictGate": "gate on verdicts",
}
SCHEMA_PAGES = {
    "pipeline": ("Pipeline files", "[Write a pipeline](../guides/pipelines.md)"),
    "test": ("Test files", "[Test a pipeline](../guides/testing.md)"),
    "policy": ("Policy files", "[Policy rules](policy-rules.md)"),
    "events": ("events.yaml", "[Event actions](event-actions.md)"),
}


def prose(text: str) -> str:
    """One line of Markdown, with nothing outside backticks read as markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [re.sub(r"([*<$\[])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )


def forms(schema: Schema) -> Iterator[Schema]:
    """The alternatives that an if, then and else allow."""
    yield schema
    if "properties" in schema and "required" in schema.get("if", {}):
        return  # Its then and else only say which of its keys are required.
    for key in ("then", "else"):
        if key in schema:
            yield from forms(schema[key])


class SchemaPage:
    """One table for each kind of map, in the order in which links reach them."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.sections: list[tuple[str, Schema]] = [("Top level", root)]

    def blocks(self) -> Iterator[str]:
        # Describing a section's keys adds the sections that they link to.
        for title, schema in self.sections:
            prefix = "" if schema is self.root else f"{title}."
            rows = [
                [
                    f"`{key}`" + " (required)" * (key in schema.get("required", ())),
                    " or ".join(self.kinds(value, prefix + key)) or "any",
                    prose(value.get("description", "")),
                ]
                for key, value in schema["properties"].items()
            ]
            yield f"## {title}"
            yield table(["Key", "Value", "Meaning"], rows)

    def kinds(self, schema: Schema, title: str) -> list[str]:
        found = [kind for form in forms(schema) for kind in self.own(form, title)]
        alternative = schema.get("if", {}).get("$ref", "")
        if alternative.endswith("/placeholder"):
            found.append("`{param}`")
        elif alternative.endswith("/fromArgument"):
            found.append("`$args.name`")
        if schema.get("if") == {"type": "string"} and "enum" in schema["then"]:
            is_map = "properties" in schema
            return [found[-1], found[-2] if is_map else "a list of those"]
        return list(dict.fromkeys(found))

    def own(self, schema: Schema, title: str) -> Iterator[str]:
        if reference := schema.get("$ref"):
            yield from self.referred(reference, title)
        elif "enum" in schema:
            words = (json.dumps(word).strip('"') for word in schema["enum"])
            yield ", ".join(f"`{word}`" for word in words)
        else:
            for name in self.types(schema):
                yield self.described(name, schema, title)

    def referred(self, reference: str, title: str) -> list[str]:
        path, target = reference.split("/")[1:], self.root
        for key in path:
            target = target[key]
        if path == ["$defs", "duration"]:
            return ["[duration](language.md#durations)"]
        is_named = path[0] == "$defs"
        return self.kinds(target, TITLES.get(path[-1], path[-1]) if is_named else title)

    def types(self, schema: Schema) -> list[str]:
        implied = {"properties": "object", "items": "array"}
        stated = schema.get("type", [implied[key] for key in implied if key in schema])
        names = [stated] if isinstance(stated, str) else stated
        # Where text is wanted, a number or a boolean is read as text.
        if {"string", "number", "boolean"} <= set(names):
            return [name for name in names if name not in ("number", "boolean")]
        return list(names)

    def described(self, name: str, schema: Schema, title: str) -> str:
        if name == "object" and "properties" in schema:
            return self.link(schema, title)
        inner = {"array": "items", "object": "additionalProperties"}.get(name, "")
        if isinstance(schema.get(inner), dict) and (
            kinds := self.kinds(schema[inner], title)
        ):
            held = " or ".join(kinds)
            return f"{TYPES[name]} of " + (f"({held})" if kinds[1:] else held)
        if name in ("integer", "number") and "minimum" in schema:
            upper = f" to {schema['maximum']:,}" if "maximum" in schema else ""
            return f"{TYPES.get(name, name)} from {schema['minimum']}{upper}"
        return TYPES.get(name, name)

    def link(self, schema: Schema, title: str) -> str:
        known = [name for name, section in self.sections if section is schema]
        if known:
            title = known[0]
        else:
            assert title not in dict(self.sections), f"two sections are called {title}"
            self.sections.append((title, schema))
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        return f"[{title}](#{anchor})"


def schema_page(name: str) -> Iterator[str]:
    title, guide = SCHEMA_PAGES[name]
    file = f"schemas/{name}.schema.json"
    yield f"# {title}: every key"
    yield f"{guide} explains these with examples. This page lists what [`{file}`](../../{file}) allows."
    yield from SchemaPage(json.loads((ROOT / file).read_text())).blocks()


def command_blocks(context: click.Context) -> Iterator[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}"
    yield f"    {usage}"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b\n"):  # click's mark for lines that stay as they are
            yield textwrap.indent(paragraph[2:], "    ")
        else:
            yield prose(paragraph)
    options = [param for param in command.params if isinstance(param, click.Option)]
    records = [option.get_help_record(context) for option in options]
    if rows := [[f"`{record[0]}`", prose(record[1])] for record in records if record]:
        yield table(["Option", "Meaning"], rows)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            if inner and not inner.hidden:
                yield from command_blocks(click.Context(inner, context, name))


def commands_page() -> Iterator[str]:
    yield "# The command line: every option"
    yield "[Running](../guides/running.md) explains the main commands. Each one also takes `--help`."
    yield from command_blocks(click.Context(squadron, info_name="squadron"))


def pages() -> dict[Path, str]:
    blocks = {name: schema_page(name) for name in SCHEMA_PAGES}
    blocks["commands"] = commands_page()
    return {
        ROOT / f"docs/reference/{name}.md": "\n\n".join([NOTICE, *page]) + "\n"
        for name, page in blocks.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
