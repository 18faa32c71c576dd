"""Put the result of an MCP tool's call into text for a model."""

from mcp import types

from squadron_gen.agents.protocol import ToolOutput
from squadron_gen.common.values import Json, compact_json, json_or_text


def output_of(result: types.CallToolResult) -> ToolOutput:
    texts = [text for text in map(_text_of, result.content) if text]
    data = result.structured_content
    if data is not None and not _is_repeated(data, texts):
        texts.append(compact_json(data))
    text = "\n".join(texts) or "The tool returned nothing."
    return ToolOutput(text, bool(result.is_error))


def _is_repeated(data: Json, texts: list[str]) -> bool:
    """Servers are told to send their data as text too, and some wrap it in `result`."""
    spelt: list[Json] = [json_or_text(text) for text in texts]
    forms = [*texts, *spelt, texts, spelt] if texts else []
    return any(data in (form, {"result": form}) for form in forms)


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"A link to {uri}"
    return f"[The {block.type} in this result is left out: only text is passed on.]"
