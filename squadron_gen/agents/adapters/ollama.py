"""Catch Ollama cutting a conversation to fit its window, which it does without a word."""

from contextlib import suppress
from typing import cast

import openai

from squadron_gen.agents.adapters.conversation import as_prose
from squadron_gen.agents.failures import ContextOverflow
from squadron_gen.agents.models.pricing import Tokens
from squadron_gen.common.values import Json, JsonMap, dig, int_at, maps_at

# Characters to a token. Ordinary prose and code lie between these.
_FEWEST, _MOST = 3, 5
_SECONDS = 10


async def loaded_window(client: openai.AsyncOpenAI, model: str | None) -> int | None:
    """The window that Ollama has loaded the model with. None from any other server."""
    url = str(client.base_url.join("../api/ps"))
    with suppress(openai.APIError, ValueError):
        loaded = await client.get(url, cast_to=object, options={"timeout": _SECONDS})
        for each in maps_at(cast(Json, loaded), "models"):
            if dig(each, "name") in (model, f"{model}:latest"):
                return int_at(each, "context_length") or None
    return None


def check_nothing_was_dropped(
    sent: list[JsonMap], used: Tokens, window: int, *, is_first: bool
) -> None:
    """An estimate, since Ollama counts only what it kept."""
    # The first call went before the window was known, so no room had been made.
    is_at_risk = is_first and len(sent) > 2
    characters = sum(len(as_prose(each)) for each in sent)
    estimate = characters // (_FEWEST if is_at_risk else _MOST)
    if max(estimate, used.read + 1) >= window:
        raise ContextOverflow(
            f"Ollama cuts what does not fit its window of {window} tokens; "
            "start it with a larger OLLAMA_CONTEXT_LENGTH",
            window,
        )
