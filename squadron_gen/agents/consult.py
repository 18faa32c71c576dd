"""Put a question to an agent, and check what comes back."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from squadron_gen import limits
from squadron_gen.agents.extraction import extract_json
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Reply, Request, Turn
from squadron_gen.agents.readiness import needs
from squadron_gen.agents.registry import load_adapter
from squadron_gen.agents.routing import Route
from squadron_gen.agents.wording import STOPPED, TOO_LONG, excerpt, timed_out
from squadron_gen.values import Json

# The key, in a turn's state, of the exchanges that a re-ask made of it.
_RE_ASKED = "squadron:re-asked"
_MOST_FAULTS = 5


@dataclass(frozen=True)
class Answer:
    """A checked reply. `turn` is what it adds to the conversation."""

    text: str
    output: Json
    turn: Turn
    session_key: str | None


def consult(route: Route, request: Request) -> Answer:
    """Ask, and ask once more if the reply does not fit `request.schema`.

    Raises AgentError, or OutOfBudget with the `progress` to ask again with.
    """
    for need in needs(route, request.env, request.cwd):
        if not need.present:
            raise AgentError(f"{route.adapter} needs {need.what}: {need.remedy}")
    if not request.cwd.is_dir():
        raise AgentError(f"the working directory {request.cwd} does not exist")
    started = time.monotonic()
    progress = request.progress or {}
    request = replace(
        request,
        prompt=request.prompt + _schema_note(request.schema),
        cwd=request.cwd.absolute(),
        model=route.model,
        profile=route.profile,
        thinking=request.thinking or route.thinking,
        max_output_tokens=route.max_output_tokens,
        tool_use=route.tool_use,
        history=list(_history_for(route.adapter, request.history)),
        progress=progress.get("adapter"),
    )
    # The reply that did not fit, and what the agent is told about it.
    rejected = progress.get("rejected")
    if rejected is None:
        reply = _ask(route, request, None)
        output = extract_json(reply.text)
        if not (faults := _faults(output, request.schema)):
            turn = Turn(route.adapter, request.prompt, reply.text, reply.state)
            return Answer(reply.text, output, turn, reply.session_key)
        request.log(f"The reply does not fit the schema, so asking again: {faults}")
        correction = (
            f"That reply does not fit the JSON Schema: {faults}\n"
            "Send the corrected JSON and nothing else. Do not redo the work."
        )
        rejected = {"reply": reply.text, "state": reply.state, "told": correction}
        request = replace(request, progress=None)
    first = Turn(route.adapter, request.prompt, rejected["reply"], rejected["state"])
    if (left := request.timeout - (time.monotonic() - started)) <= 0:
        raise AgentError(timed_out(request.timeout))
    again = replace(
        request,
        prompt=rejected["told"],
        attachments=(),
        history=[*request.history, first],
        timeout=left,
    )
    reply = _ask(route, again, rejected)
    output = extract_json(reply.text)
    if faults := _faults(output, request.schema):
        raise AgentError(f"the reply does not fit the schema, twice: {faults}")
    state = {_RE_ASKED: [rejected, reply.state]}
    turn = Turn(route.adapter, request.prompt, reply.text, state)
    return Answer(reply.text, output, turn, reply.session_key)


def _ask(route: Route, request: Request, rejected: Json) -> Reply:
    if request.should_stop():
        raise AgentError(STOPPED)
    try:
        if request.allowance().spent:
            raise OutOfBudget(request.progress)
        reply = load_adapter(route.adapter).ask(request)
    except OutOfBudget as pause:
        raise OutOfBudget({"adapter": pause.progress, "rejected": rejected}) from None
    if reply.refused:
        raise AgentError(
            f"the agent was refused {excerpt(', '.join(dict.fromkeys(reply.refused)))} "
            f"under `permissions: {request.permissions}`. "
            f"It then said: {excerpt(reply.text) or 'nothing'}"
        )
    if len(reply.text.encode(errors="replace")) > limits.OUTPUT_BYTES:
        raise AgentError(TOO_LONG)
    return reply


def _history_for(adapter: str, history: Sequence[Turn]) -> Iterator[Turn]:
    """The exchanges as `adapter` had them, and others' without their state."""
    for turn in history:
        if turn.adapter != adapter:
            yield replace(turn, state=None)
        elif isinstance(turn.state, dict) and _RE_ASKED in turn.state:
            rejected, state = turn.state[_RE_ASKED]
            yield replace(turn, reply=rejected["reply"], state=rejected["state"])
            yield replace(turn, prompt=rejected["told"], state=state)
        else:
            yield turn


def _schema_note(schema: Json) -> str:
    if schema is None:
        return ""
    return (
        "\n\nYour final reply must be only JSON that fits this JSON Schema:\n"
        + json.dumps(schema, ensure_ascii=False)
    )


def _faults(output: Json, schema: Json) -> str:
    """How `output` departs from `schema`, or nothing."""
    if schema is None:
        return ""
    # Imported here because it is slow, and most steps have no schema.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(schema, default=Draft202012Validator)
    # With an empty registry, a `$ref` is never fetched from the network.
    errors = kind(schema, registry=Registry()).iter_errors(output)
    try:
        return "; ".join(
            f"at {error.json_path}, {excerpt(error.message)}"
            for error in islice(errors, _MOST_FAULTS)
        )
    except Unresolvable as error:
        raise AgentError(f"the schema refers to {error.ref}, which it lacks") from None
