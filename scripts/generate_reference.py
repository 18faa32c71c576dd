"""Write the pages of docs/reference/ that come from the schemas, commands and code.

Each file in reference/ adds the pages that it reads from the code.
A description's first paragraph goes in a table. A longer one is also given whole, under
a heading of its own, since a link may lead straight there.
"""

import inspect
import json
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from reference_markdown import anchor, paragraph, prose, table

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
# These sections have a page of their own, with all that only they link to.
OWN_PAGES = {
    "pipeline-deploy": ["deploy"],
    "pipeline-agents": ["spawn", "tool", "MCP server"],
    "pipeline-forge": ["forge", "issue", "pullRequest", "merge", "comment"],
    "pipeline-squadron": [
        *("params", "step in long form", "gate on verdicts", "loop in rounds"),
        *("branch in git", "dispatch", "design, tasks, implement", "each", "fan_out"),
        *("summary", "compact", "devlog", "squash"),
    ],
}
SCHEMA_PAGES = {
    "pipeline": ("Pipeline files", "[Write a pipeline](../guides/pipelines.md)"),
    "pipeline-deploy": ("Deployments", "[Deploy](../guides/deploying.md)"),
    "pipeline-agents": ("Agents and tools", "[Use an agent](../guides/agents.md)"),
    "pipeline-forge": (
        "Issues and pull requests",
        "[From an issue to a merge](../guides/pull-requests.md)",
    ),
    "pipeline-squadron": ("Squadron's steps", "[The guide](../squadron/steps.md)"),
    "test": ("Test files", "[Test a pipeline](../guides/testing.md)"),
    "policy": (
        "Policy files",
        "[The guide](../guides/reviewing-changes.md#set-rules-for-every-pipeline)",
    ),
    "events": ("events.yaml", "[Event actions](event-actions.md)"),
}


def forms(schema: Schema) -> Iterator[Schema]:
    """The alternatives that an if, then and else allow."""
    yield schema
    if "properties" in schema and "required" in schema.get("if", {}):
        return  # Its then and else only say which of its keys are required.
    for key in ("then", "else"):
        if key in schema:
            yield from forms(schema[key])


def held_by(container: str, kinds: list[str]) -> str:
    held = " or ".join(kinds)
    return f"{container} of ({held})" if kinds[1:] else f"{container} of {held}"


def without_repeats(kinds: list[str]) -> list[str]:
    """A value that may also be a list of such values names its kinds only once."""
    kinds = list(dict.fromkeys(kinds))
    single = [kind for kind in kinds if not kind.startswith("list of ")]
    if single != ["text"] and {*kinds} - {*single} == {held_by("list", single)}:
        return [*single, "a list of those"]
    return kinds


class SchemaPages:
    """One table for each kind of map, in the order in which links reach them."""

    def __init__(self, name: str) -> None:
        self.root = json.loads((ROOT / f"schemas/{name}.schema.json").read_bytes())
        self.sections: list[tuple[str, Schema]] = [("Top level", self.root)]
        self.page = name
        self.page_of = {"Top level": name}
        if name == "pipeline":
            for page, titles in OWN_PAGES.items():
                self.page_of |= dict.fromkeys(titles, page)

    def blocks(self) -> dict[str, list[str]]:
        by_page: dict[str, list[str]] = {}
        # Describing a section's keys adds the sections that they link to.
        for title, schema in self.sections:
            self.page = self.page_of[title]
            by_page.setdefault(self.page, []).extend(self.section(title, schema))
        return by_page

    def section(self, title: str, schema: Schema) -> list[str]:
        is_top = schema is self.root
        rows, details = [], []
        for key, value in schema["properties"].items():
            summary, *rules = value.get("description", "").split("\n\n")
            name = f"`{key}`"
            if rules:
                heading = f"{title}: {key}"
                name = f"[{name}](#{anchor(heading)})"
                details += [f"### {heading}", *map(paragraph, [summary, *rules])]
            kinds = self.kinds(value, key if is_top else f"{title}.{key}")
            rows.append(
                [
                    name + " (required)" * (key in schema.get("required", ())),
                    " or ".join(kinds) or "any",
                    prose(summary),
                ]
            )
        return [f"## {title}", table(["Key", "Value", "Meaning"], rows), *details]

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
        return without_repeats(found)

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
            return held_by(TYPES[name], kinds)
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
        page = self.page_of.setdefault(title, self.page)
        file = "" if page == self.page else f"{page}.md"
        return f"[{title}]({file}#{anchor(title)})"


def schema_pages(name: str) -> Iterator[tuple[str, list[str]]]:
    file = f"schemas/{name}.schema.json"
    for page, blocks in SchemaPages(name).blocks().items():
        title, guide = SCHEMA_PAGES[page]
        opening = (
            f"{guide} explains these with examples. This page comes from"
            f" [`{file}`](../../{file}), so an editor shows the same text for each key."
        )
        yield page, [f"# {title}: every key", opening, *blocks]


def help_blocks(text: str | None) -> Iterator[str]:
    return map(paragraph, filter(None, inspect.cleandoc(text or "").split("\n\n")))


def command_blocks(context: click.Context) -> Iterator[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}"
    yield f"    {usage}"
    yield from help_blocks(command.help)
    options = [param for param in command.params if isinstance(param, click.Option)]
    records = [option.get_help_record(context) for option in options]
    if rows := [[f"`{record[0]}`", prose(record[1])] for record in records if record]:
        yield table(["Option", "Meaning"], rows)
    yield from help_blocks(command.epilog)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            if inner and not inner.hidden:
                yield from command_blocks(click.Context(inner, context, name))


def commands_page() -> Iterator[str]:
    yield "# The command line: every command and option"
    yield "[Running](../guides/running.md) explains the main commands. Each one also takes `--help`."
    yield from command_blocks(click.Context(squadron, info_name="squadron"))


def pages() -> dict[Path, str]:
    blocks = {"commands": list(commands_page())}
    for name in ("pipeline", "test", "policy", "events"):
        blocks.update(schema_pages(name))
    for script in sorted(ROOT.glob("scripts/reference/*.py")):
        added = runpy.run_path(str(script))["pages"]()
        assert not added.keys() & blocks.keys(), f"{script.name} reuses a page's name"
        blocks.update(added)
    return {
        ROOT / f"docs/reference/{name}.md": "\n\n".join([NOTICE, *page]) + "\n"
        for name, page in blocks.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        is_by_hand = path.exists() and not path.read_text("utf-8").startswith(NOTICE)
        assert not is_by_hand, f"{path} is written by hand; choose another name"
        path.write_text(text, encoding="utf-8")
