"""The pages on events, event actions and calling a pipeline, from their docstrings."""

import inspect

from reference_docstrings import described, listed, rules
from reference_markdown import table

from squadron_gen import events
from squadron_gen.calling import run_pipeline
from squadron_gen.hooks import contract
from squadron_gen.hooks.built_in import BUILT_IN


def section(name: str, thing: object) -> list[str]:
    return [f"### {name}", *described(thing)]


def class_section(module: str, kind: type) -> list[str]:
    fields = listed(inspect.signature(kind).parameters)
    facts = f"Import it from `{module}`. Its fields are {fields}."
    return [*section(kind.__name__, kind), facts]


def events_page() -> list[str]:
    types = [[f"`{name}`", *meaning] for name, meaning in events.MEANINGS.items()]
    actions = [
        [f"`{action.name}`", f"`{event}`", action.fails_if]
        for action in BUILT_IN
        for event in sorted(action.events)
    ]
    contexts = "squadron.events.contexts"
    return [
        "# Events and event actions",
        (
            "Lifecycle events let you watch a run. [Event actions](#event-actions) let a"
            " project check each step and each commit, and fail it."
        ),
        "## Lifecycle events",
        "    squadron run deploy.yaml --events events.jsonl",
        (
            "Each event is appended to the file as one line of JSON, as it happens. `resume`"
            " takes the option too. Events are also [sent to Prefect](deploying.md#events)."
        ),
        table(["Type", "When", "`data`"], types),
        *rules(events.Event.to_json),
        *rules(events.Event),
        *section("events.subscribe", events.subscribe),
        *section("events.unsubscribe", events.unsubscribe),
        *section("events.listening", events.listening),
        "## Event actions",
        (
            "[`events.yaml`](events.md) binds actions to events."
            " [`squadron events`](commands.md#squadron-events) finds that file, and lists the"
            " bindings in order. These built-in ones come first:"
        ),
        table(["Built-in action", "On", "Fails if"], actions),
        *section("EventAction", contract.EventAction),
        *class_section("squadron.pipeline.models", contract.ActionResult),
        *class_section(contexts, contract.EventContext),
        *class_section(contexts, contract.CommitContext),
        *class_section(contexts, contract.PostActionContext),
    ]


def calling_page() -> list[str]:
    return [
        "# Calling a pipeline from your own flow",
        (
            "[The guide](../guides/production.md#call-a-pipeline-from-your-own-flow) has an"
            " example."
        ),
        "## squadron_gen.calling.run_pipeline",
        *described(run_pipeline),
    ]


def pages() -> dict[str, list[str]]:
    return {"event-actions": events_page(), "calling": calling_page()}
