"""What the real providers refuse. None of it is read from the product's own tables.

A rule takes a request and the model's context window, and returns a Fail or None.
"""

import re

from tests.support.model_script import Fail
from tests.support.model_signatures import (
    always_thinks,
    blocks,
    claude,
    prefix,
    sign,
)
from tests.support.prompt_cache import in_order

RULES = []
_RETIRED = {
    "openrouter": (
        "qwen/qwen3.6-plus:free",
        "x-ai/grok-4.1-fast",
        "xiaomi/mimo-v2-omni",
    ),
    "gemini": ("gemini-3.1-flash-lite-preview",),
}
_NOT_FOR_CLAUDE = {"oneOf", "not", "minimum", "maximum", "multipleOf"}
_NOT_FOR_CLAUDE |= {"exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}


def rule(*providers):
    def register(check):
        RULES.append((providers, check))
        return check

    return register


def refusal(seen, window):
    """The name of the first rule that the request breaks, and the error for it."""
    for providers, check in RULES:
        applies = not providers or seen.provider in providers
        if applies and (failure := check(seen, window)):
            return check.__name__, failure
    return None


def gpt(model):
    found = re.match(r"gpt-(\d)(?:\.(\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _unless(is_fine, message, status=400, **more):
    return None if is_fine else Fail(status, message, **more)


@rule("anthropic")
def signed_thinking(seen, _):
    binding = seen.body.get("thinking", {}).get("block_binding", {})
    is_bound = always_thinks(seen.model) or claude(seen.model)[1] >= (5, 5)
    is_bound &= binding.get("prefix_mismatch_behavior") != "drop_block"
    for place, message in enumerate(seen.messages):
        for number, block in enumerate(blocks(message["content"])):
            if block["type"] != "thinking":
                continue
            text, _, before = block["signature"].partition("+")
            fault = f"messages.{place}.content.{number}: Invalid `signature` in `thinking` block."
            if text != sign(block["thinking"]):
                return Fail(400, fault)
            if is_bound and before != prefix(seen.body, place):
                return Fail(
                    400, f"{fault} The block is bound to a different conversation."
                )
    return None


@rule("anthropic")
def thinking_type(seen, _):
    kind, version = seen.body.get("thinking", {}).get("type"), claude(seen.model)[1]
    refused = {
        "disabled": always_thinks(seen.model),
        "enabled": version >= (4, 7),
        "adaptive": (0, 0) < version < (4, 6),
    }
    return _unless(not refused.get(kind), f'"thinking.type.{kind}" is not supported')


@rule("anthropic")
def claude_effort(seen, _):
    levels = [None, "low", "medium", "high", "max"]
    levels += ["xhigh"] * (claude(seen.model)[1] != (4, 6))
    return _unless(seen.effort in levels, f"effort {seen.effort} is not supported")


@rule("anthropic")
def token_limits(seen, _):
    most = seen.body["max_tokens"]
    budget = seen.body.get("thinking", {}).get("budget_tokens")
    ceiling = 64_000 if claude(seen.model)[1] == (4, 5) else 128_000
    if most > ceiling:
        return Fail(400, f"max_tokens: {most} > {ceiling}")
    is_fine = budget is None or 1024 <= budget < most
    return _unless(is_fine, "budget_tokens must be from 1024 to below max_tokens")


@rule("anthropic", "openai", "chatgpt")
def schema_limits(seen, _):
    schema = seen.format.get("schema")
    if schema is None or not (
        seen.provider == "anthropic" or seen.format.get("strict")
    ):
        return None
    nodes = list(_nodes(schema, schema, (), 0))
    objects = [n for n, _ in nodes if n.get("type") == "object" or "properties" in n]
    words = {word for node, _ in nodes for word in node}
    fields = [(n, key) for n in objects for key in n.get("properties", {})]
    optional = sum(key not in n.get("required", ()) for n, key in fields)
    faults = [any(n.get("additionalProperties") is not False for n in objects)]
    if seen.provider == "anthropic":
        unions = sum("anyOf" in n or isinstance(n.get("type"), list) for n, _ in nodes)
        faults += [words & {*_NOT_FOR_CLAUDE, "recursion"}, optional > 24, unions > 16]
    else:
        faults += [schema.get("type") != "object", optional, "allOf" in words]
        faults += [len(fields) > 5000, max(depth for _, depth in nodes) > 10]
        faults += [sum(len(n.get("enum", ())) for n, _ in nodes) > 1000]
    return _unless(not any(faults), "Invalid schema for the reply's format")


def _nodes(node, root, followed, depth):
    yield node, depth
    if (name := node.get("$ref")) in followed:
        yield {"recursion": name}, depth
    elif name:
        target = root
        for key in name.split("/")[1:]:
            target = target[key]
        yield from _nodes(target, root, (*followed, name), depth)
    inner = [*node.get("properties", {}).values(), *filter(None, [node.get("items")])]
    for each in inner:
        yield from _nodes(each, root, followed, depth + 1)
    for each in (e for key in ("anyOf", "oneOf", "allOf") for e in node.get(key, ())):
        yield from _nodes(each, root, followed, depth)


@rule("anthropic", "openai")
def tool_definitions(seen, _):
    tools = [each.get("function", each) for each in seen.body.get("tools") or []]
    names = [each["name"] for each in tools if "name" in each]
    if len(set(names)) < len(names):
        return Fail(400, "tools: Tool names must be unique.")
    if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names):
        return Fail(400, "tools.name: String should match pattern")
    for schema in filter(
        None, (t.get("input_schema") or t.get("parameters") for t in tools)
    ):
        if schema.get("type") != "object" or {"oneOf", "allOf", "anyOf"} & {*schema}:
            return Fail(400, "A tool's schema must be a plain object at the top level")
        lists = [
            n for n, _ in _nodes(schema, schema, (), 0) if n.get("type") == "array"
        ]
        is_whole = "properties" in schema and all("items" in each for each in lists)
        if seen.provider == "openai" and not is_whole:
            return Fail(400, "Invalid schema for function: missing properties or items")
    return None


@rule("openai")
def tools_with_reasoning(seen, _):
    version = gpt(seen.model)
    effort = seen.effort or ("medium" if version >= (5, 6) else "none")
    reasons = "astra" in seen.model or (version >= (5, 4) and effort != "none")
    is_fine = seen.api != "completions" or not (seen.tools and reasons)
    return _unless(is_fine, "Function tools with reasoning need /v1/responses")


@rule("openai")
def codex_on_chat(seen, _):
    is_fine = seen.api != "completions" or "codex" not in seen.model
    return _unless(is_fine, "This model is only supported in v1/responses", 404)


@rule()
def retired_model(seen, _):
    if (seen.provider, seen.model) == ("chatgpt", "gpt-5.3-codex"):
        login = "when using Codex with a ChatGPT account"
        return Fail(400, f"The '{seen.model}' model is not supported {login}.")
    is_fine = seen.model not in _RETIRED.get(seen.provider, ())
    return _unless(is_fine, f"No endpoints found for {seen.model}.", 404)


@rule("gemini")
def thought_signature(seen, _):
    asked = max(n for n, each in enumerate(seen.messages) if each["role"] == "user")
    firsts = [m["tool_calls"][0] for m in seen.messages[asked:] if m.get("tool_calls")]
    is_fine = not seen.model.startswith("gemini-3") or all(
        each.get("extra_content") == {"google": {"thought_signature": sign(each["id"])}}
        for each in firsts
    )
    return _unless(is_fine, "Function call is missing a thought_signature")


@rule("openrouter")
def reasoning_details(seen, _):
    details = [d for each in seen.messages for d in each.get("reasoning_details", ())]
    is_fine = all(each.get("signature") == sign(each.get("text")) for each in details)
    raw = "Invalid `signature` in `thinking` block"
    return _unless(is_fine, "Provider returned error", raw=raw)


@rule("deepseek")
def reasoning_content(seen, _):
    is_fine = all("reasoning_content" in m for m in seen.messages if "tool_calls" in m)
    return _unless(is_fine, "The reasoning_content must be passed back to the API.")


@rule()
def context_window(seen, window):
    size = seen.tokens
    if seen.provider == "openrouter":
        size += seen.body.get("max_completion_tokens", 0)
    if size <= window or seen.provider == "ollama":
        return None
    match seen.provider:
        case "anthropic":
            return Fail(400, f"prompt is too long: {size} tokens > {window} maximum")
        case "gemini":
            most = f"exceeds the maximum number of tokens allowed ({window})."
            return Fail(400, f"The input token count ({size}) {most}")
        case "openrouter" | "deepseek":
            return Fail(
                400, f"This endpoint's maximum context length is {window} tokens."
            )
        case "llama":
            room = f"the available context size ({window} tokens)"
            message = f"request ({size} tokens) exceeds {room}"
            return Fail(400, message, kind="exceed_context_size_error")
    return Fail(400, "Your input is too large.", kind="context_length_exceeded")


@rule()
def well_formed(seen, _):
    """Every call has its result, and nothing rests on what the server has not kept."""
    if seen.api == "messages":
        parts = [block for block, _ in in_order(seen.body)]
        if sum("cache_control" in each for each in [*parts, seen.body]) > 4:
            return Fail(400, "A maximum of 4 blocks with cache_control may be provided")
        if any(
            each.get("type") == "text" and not each["text"].strip() for each in parts
        ):
            return Fail(400, "text content blocks must contain non-whitespace text")
        calls = [each["id"] for each in parts if each.get("type") == "tool_use"]
        results = [each["tool_use_id"] for each in parts if "tool_use_id" in each]
    elif seen.api == "completions":
        calls = [c["id"] for m in seen.messages for c in m.get("tool_calls") or ()]
        results = [m["tool_call_id"] for m in seen.messages if m["role"] == "tool"]
    else:
        for item in seen.messages:
            is_reasoning = item.get("type") == "reasoning"
            if is_reasoning and item.get("encrypted_content") != sign("reasoning"):
                return Fail(404, f"Item with id '{item.get('id')}' not found.")
        calls, results = (
            [item["call_id"] for item in seen.messages if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
    return _unless(sorted(calls) == sorted(results), "Each tool call needs one result")
