"""Put a question to an agent, and check what comes back."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from squadron_gen.agents.adapters.schema_limits import closed_schema
from squadron_gen.agents.extraction import Extracted, extract_json, without_reasoning
from squadron_gen.agents.failures import (
    EMPTY,
    STOPPED,
    TOO_LONG,
    excerpt,
    timed_out,
    too_many_turns,
)
from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.requirements import requirements_of
from squadron_gen.agents.models.routing import Route
from squadron_gen.agents.models.specs import fit_to_model, spec_of
from squadron_gen.agents.protocol import (
    MESSAGE,
    AgentError,
    NeedsPerson,
    OutOfBudget,
    Reply,
    Request,
    Turn,
)
from squadron_gen.agents.refusals import check_request
from squadron_gen.agents.registry import is_built_in, load_adapter
from squadron_gen.agents.tools.sandbox import sandbox_fault
from squadron_gen.common import limits
from squadron_gen.common.surrogates import well_formed
from squadron_gen.common.values import ABSENT, WHOLE, Json, JsonMap, compact_json, dig

# The key, in a turn's state, of the exchanges that a re-ask made of it.
_RE_ASKED = "squadron:re-asked"
_MOST_FAULTS = 5
_SDKS = ("anthropic", "openai")
# OpenCode and OpenClaw have their own names and levels for models.
_FITTED = (*_SDKS, "claude-code", "codex")


@dataclass(frozen=True)
class CheckedReply:
    """A checked reply. `turn` is what it adds to the conversation."""

    text: str
    output: Json
    turn: Turn
    session_key: str | None
    model: str | None
    # The JSON values in the reply that differ from `output`.
    passed_over: Sequence[Json]


def ask_agent(route: Route, request: Request) -> CheckedReply:
    """Ask, and ask once more if the reply is empty or does not fit `request.schema`.

    So too if it lacks a field that is needed, or gives two values for one that is read.

    Raises AgentError, OutOfBudget or NeedsPerson, with any `progress` to go on from.
    """
    check_request(route, request)
    for need in requirements_of(route, request.adapter_env, request.cwd):
        if need.blocks:
            raise AgentError(f"{route.adapter} needs {need.what}: {need.remedy}")
    if not request.cwd.is_dir():
        raise AgentError(f"the working directory {request.cwd} does not exist")
    is_sandboxed = request.permissions == "sandboxed" and is_built_in(route.adapter)
    if is_sandboxed and (fault := sandbox_fault(request.env, request.cwd)):
        raise AgentError(fault)
    started = time.monotonic()
    progress = request.progress or {}
    request = replace(
        request,
        prompt=request.prompt + _schema_note(request.schema),
        cwd=request.cwd.absolute(),
        model=route.model,
        alias=route.alias,
        profile=route.profile,
        thinking=request.thinking or route.thinking,
        max_output_tokens=route.max_output_tokens,
        tool_use=route.tool_use,
        history=list(_history_for(route.adapter, request.history)),
        progress=progress.get("adapter"),
        message=progress.get(MESSAGE),
    )
    if route.alias and (old := catalog.known_model(route.alias)[1].retired):
        request.warn(f'{old} is retired, so "{route.alias}" now means {route.model}')
    is_ours = is_built_in(route.adapter)
    if is_ours and route.adapter in _FITTED and route.model:
        request = fit_to_model(request)
    # The reply that would not do, and what the agent is told about it.
    rejected = progress.get("rejected")
    if rejected and request.message:
        rejected = {**rejected, "turns": 0}
        if request.progress is None:
            rejected["told"] += f"\n\n{request.message}"
            request = replace(request, message=None)
    if rejected is None:
        reply = _ask(route, request, None)
        found = _extracted(reply.text, request)
        faults = ""
        if _is_empty(reply):
            fault = "is empty"
            told = "Your reply was empty. Carry out the task, and then reply."
        elif faults := _faults(found.value, request.schema):
            fault = "does not fit the schema"
            told = (
                f"That reply does not fit the JSON Schema: {faults}\n"
                "Send the corrected JSON and nothing else. Do not redo the work."
            )
        elif faults := _contradictions(found, request):
            fault = "has more than one answer"
            told = f"That reply gives {faults}.\n{_ask_for_fields(request)}"
        elif (lacking := _lacking(found.value, request)) and _has_turns(request, reply):
            fault, faults = "lacks fields that later steps read", ", ".join(lacking)
            told = f"That reply has no JSON with: {faults}.\n{_ask_for_fields(request)}"
        else:
            return _answer(route, request, reply, found, reply.state)
        detail = f": {faults}" if faults else ""
        rejected = {"reply": reply.text, "state": reply.state, "told": told}
        rejected |= {"turns": reply.turns} if request.max_turns else {}
        rejected |= {"was_empty": True} if _is_empty(reply) else {}
        request = replace(request, progress=None, message=None)
        if request.max_turns is not None and not _has_turns(request, reply):
            limit = too_many_turns(request.max_turns)
            error = AgentError(f"{limit}. Its reply {fault}{detail}")
            raise _before_asking(error, request, rejected)
        request.log(f"The reply {fault}, so asking again{detail}")
    first = Turn(route.adapter, request.prompt, rejected["reply"], rejected["state"])
    if (left := request.timeout - (time.monotonic() - started)) <= 0:
        raise _before_asking(AgentError(timed_out(request.timeout)), request, rejected)
    again = replace(
        request,
        # The whole task once more, since a summary keeps only the latest question.
        prompt=rejected["told"] + f"\n\n{request.prompt}" * ("was_empty" in rejected),
        attachments=request.attachments if "was_empty" in rejected else (),
        history=[*request.history, first],
        timeout=left,
        turns_taken=rejected.get("turns", 0),
    )
    is_enforced = is_ours and route.adapter in _SDKS and request.schema is not None
    if is_enforced and "was_empty" not in rejected:
        again = _for_enforcement(again)
    reply = _ask(route, again, rejected)
    if _is_empty(reply) and "was_empty" in rejected:
        raise AgentError(f"{EMPTY}, twice")
    found = _extracted(reply.text, request)
    if faults := _faults(found.value, request.schema):
        twice = "" if "was_empty" in rejected else ", twice"
        raise AgentError(f"the reply does not fit the schema{twice}: {faults}")
    if faults := _contradictions(found, request):
        raise AgentError(f"asked again, the agent gives {faults}")
    return _answer(route, request, reply, found, {_RE_ASKED: [rejected, reply.state]})


def faults_of_output(output: Json, schema: JsonMap | None, needs: Sequence[str]) -> str:
    """What would make an agent be asked again for this output, or nothing."""
    lacking = [path for path in needs if dig(output, path) is ABSENT]
    fields = f"later steps read {', '.join(lacking)}, which it lacks" if lacking else ""
    return _faults(output, schema) or fields


def _answer(
    route: Route, request: Request, reply: Reply, found: Extracted, state: Json
) -> CheckedReply:
    if not reply.text.strip():
        request.warn("the agent's reply is empty")
    turn = Turn(route.adapter, request.prompt, reply.text, state)
    key = reply.session_key
    return CheckedReply(reply.text, found.value, turn, key, route.model, found.others)


def _is_empty(reply: Reply) -> bool:
    return reply.used_tools is False and not reply.text.strip()


def _has_turns(request: Request, reply: Reply) -> bool:
    return request.max_turns is None or reply.turns < request.max_turns


def _extracted(text: str, request: Request) -> Extracted:
    if (schema := request.schema) is not None:
        return extract_json(text, lambda value: not _faults(value, schema))
    if paths := _fields([*request.needs, *request.reads]):
        return extract_json(text, lambda value: bool(_values_at(paths, [value])))
    return extract_json(text)


def _fields(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if path != WHOLE]


def _values_at(paths: Sequence[str], outputs: Sequence[Json]) -> list[str]:
    """The distinct values that these paths lead to, as JSON."""
    values = (dig(output, path) for output in outputs for path in paths)
    return list(dict.fromkeys(compact_json(v) for v in values if v is not ABSENT))


def _lacking(output: Json, request: Request) -> list[str]:
    return [path for path in request.needs if dig(output, path) is ABSENT]


def _contradictions(found: Extracted, request: Request) -> str:
    """The fields that are read and that the reply gives several values for, or nothing."""
    paths = [*request.needs, *request.reads]
    values = {f'"{p}"': _values_at([p], found.candidates) for p in _fields(paths)}
    if WHOLE in paths:
        answers = (compact_json(each) for each in found.candidates if each)
        values["its answer"] = list(dict.fromkeys(answers))
    return "; ".join(
        f'different values for {name}: {excerpt(" and ".join(several), 200)}'
        for name, several in values.items()
        if several[1:]
    )


def _ask_for_fields(request: Request) -> str:
    sentences = ["Send your whole answer as one JSON value and nothing else."]
    others = _fields(request.reads)
    if request.needs:
        sentences.append(f"It must have: {', '.join(request.needs)}.")
    if others:
        sentences.append(f"Where they apply, add: {', '.join(others)}.")
    if any("." in path for path in (*request.needs, *others)):
        sentences.append("A dot in a name means a field inside another.")
    return " ".join([*sentences, "Do not redo the work."])


def _for_enforcement(request: Request) -> Request:
    """The work is done, so tools and unlisted fields can give way to an enforced reply."""
    needs_no_tools = spec_of(request).structured_output == "without-tools"
    tool_use = request.tool_use and not needs_no_tools
    return replace(request, schema=closed_schema(request.schema), tool_use=tool_use)


def _ask(route: Route, request: Request, rejected: Json) -> Reply:
    if request.should_stop():
        raise AgentError(STOPPED)
    if request.allowance().spent:
        raise OutOfBudget(_unchanged_progress(request, rejected))
    if limit := request.account_limit():
        raise _before_asking(limit, request, rejected)
    try:
        reply = load_adapter(route.adapter).ask(_sendable(request))
    except (OutOfBudget, NeedsPerson) as pause:
        pause.progress = {"adapter": pause.progress, "rejected": rejected}
        raise
    except AgentError as error:
        if error.progress is not None or rejected:
            error.progress = {"adapter": error.progress, "rejected": rejected}
        raise
    if len(reply.text.encode(errors="replace")) > limits.OUTPUT_BYTES:
        raise AgentError(TOO_LONG)
    reply = replace(reply, text=without_reasoning(well_formed(reply.text)))
    if reply.refused:
        raise AgentError(
            f"the agent was refused {excerpt(', '.join(dict.fromkeys(reply.refused)))} "
            f"under `permissions: {request.permissions}`. "
            f"It then said: {excerpt(reply.text) or 'nothing'}"
        )
    return reply


def _unchanged_progress(request: Request, rejected: Json) -> JsonMap:
    """For a stop that comes before the adapter has seen the request."""
    message: JsonMap = {MESSAGE: request.message} if request.message else {}
    return {"adapter": request.progress, "rejected": rejected, **message}


def _before_asking(error: AgentError, request: Request, rejected: Json) -> AgentError:
    if request.progress is not None or rejected:
        error.progress = _unchanged_progress(request, rejected)
    return error


def _sendable(request: Request) -> Request:
    """Providers refuse half an emoji, as is left where some program has cut a text."""
    return replace(
        request,
        prompt=well_formed(request.prompt),
        system=well_formed(request.system),
        message=well_formed(request.message),
        attachments=[
            replace(
                each, name=well_formed(each.name), content=well_formed(each.content)
            )
            for each in request.attachments
        ],
        history=[replace(t, prompt=well_formed(t.prompt)) for t in request.history],
    )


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


def _schema_note(schema: JsonMap | None) -> str:
    if schema is None:
        return ""
    return (
        "\n\nYour final reply must be only JSON that fits this JSON Schema:\n"
        + json.dumps(schema, ensure_ascii=False)
    )


def _faults(output: Any, schema: JsonMap | None) -> str:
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
