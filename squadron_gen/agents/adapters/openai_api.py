"""What Chat Completions and Responses share: the client, and the stored messages.

Both keep a conversation as Chat Completions messages, so either can continue it.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import httpx2
import openai
from socksio import SOCKSError

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.attachments import (
    PDF,
    Media,
    split_attachments,
    text_block,
)
from squadron_gen.agents.adapters.model_api import (
    CallUsage,
    ModelApi,
    SdkOptions,
    ToolCall,
    ambient_headers,
    client_options,
)
from squadron_gen.agents.adapters.schema_limits import (
    GRAMMAR,
    OPENAI,
    enforced_schema,
    exceeded_limit,
)
from squadron_gen.agents.models import catalog, clouds
from squadron_gen.agents.models.catalog import ModelSpec, Profile
from squadron_gen.agents.models.routing import key_variable
from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.built_in import ToolResult
from squadron_gen.common.values import JsonMap, maps_at, text_at

# The key, in an assistant's message, of the items that Responses gave for it.
ITEMS = "response_items"
_HOST = "https://api.openai.com/v1"


class OpenAiApi(ModelApi):
    def __init__(self, request: Request, spec: ModelSpec) -> None:
        super().__init__(request, spec)
        profile = catalog.profiles()[request.profile or "openai"]
        variable = key_variable("openai", request.profile)
        key = request.adapter_env.get(variable or "", "").strip()
        with failures.setting_errors():
            self.client = _make_client(profile, key, request)
        # What this process's variables say of its OpenAI account is for no other host.
        private = ["OpenAI-Organization", "OpenAI-Project"]
        private += ambient_headers("OPENAI_CUSTOM_HEADERS")
        omitted = private if variable != "OPENAI_API_KEY" else []
        self.headers: dict[str, str | openai.Omit] = dict.fromkeys(omitted, openai.omit)
        if not profile.cloud:
            self.headers["Authorization"] = f"Bearer {key or 'none'}"
        self.headers |= profile.default_headers
        when = spec.structured_output or "never"
        limits = GRAMMAR if when == "without-tools" else OPENAI
        self.schema = enforced_schema(request, limits, when)
        self.effort = request.thinking and request.thinking.replace("off", "none")

    def question(self, note: str = "") -> JsonMap:
        text, media = split_attachments(self.request)
        parts = [*map(_part, media), text_block(text + note)]
        return {"role": "user", "content": parts if media else text + note}

    def results(self, outcomes: Sequence[tuple[ToolCall, ToolResult]]) -> list[JsonMap]:
        return [
            {
                "role": "tool",
                "tool_call_id": call.id,
                "content": "Error: " * outcome.failed + outcome.text,
            }
            for call, outcome in outcomes
        ]

    def change_results(self, message: JsonMap, change: Callable[[str], str]) -> JsonMap:
        if message["role"] != "tool":
            return message
        return message | {"content": change(text_at(message, "content"))}

    def without_signed_thinking(self, message: JsonMap) -> JsonMap:
        if not any(d.get("signature") for d in maps_at(message, "reasoning_details")):
            return message
        return {key: v for key, v in message.items() if key != "reasoning_details"}

    async def close(self) -> None:
        await self.client.close()

    def json_schema(self) -> JsonMap:
        is_strict = not exceeded_limit(self.schema, OPENAI)
        return {"name": "reply", "strict": is_strict, "schema": self.schema}

    def function_tools(self, plain: bool) -> list[JsonMap]:
        return [
            {"name": name, "description": description, "parameters": schema}
            for name, description, schema in ([] if plain else self.tools)
        ]

    async def stream(
        self,
        create: Callable[..., Awaitable[Any]],
        options: SdkOptions,
        used: CallUsage,
        on_event: Callable[[JsonMap], None],
    ) -> None:
        """Make one call with the SDK's `create`, and pass on each event as it comes."""
        shared = {"model": self.request.model or "", "extra_headers": self.headers}
        try:
            async with await create(stream=True, **shared, **options) as stream:
                async for chunk in stream:
                    used.begun = True
                    if isinstance(chunk, list):  # Gemini's form of an error.
                        raise failures.stream_failure(chunk[0].to_dict(warnings=False))
                    on_event(chunk.to_dict(warnings=False))
        except openai.APIStatusError as error:
            status, body = error.status_code, error.body or error.message
            wait = error.response.headers.get("retry-after")
            raise failures.http_failure(status, body, wait) from None
        except (openai.APIConnectionError, httpx2.HTTPError, ValueError) as error:
            if isinstance(error, openai.APIConnectionError) and not used.begun:
                raise failures.unreachable(self.client.base_url, error) from None
            raise failures.cut_off(error) from None
        except SOCKSError as error:
            raise failures.unreachable(self.client.base_url, error) from None
        except openai.APIError as error:
            raise failures.stream_failure(error.body or error.message) from None


def _make_client(profile: Profile, key: str, request: Request) -> openai.AsyncOpenAI:
    env = request.adapter_env
    url = profile.url(env) or ("" if profile.cloud else _HOST)
    shared = client_options(request, openai.DefaultAsyncHttpxClient, url)
    if not profile.cloud:
        return openai.AsyncOpenAI(api_key=key or "none", base_url=url, **shared)
    return openai.AsyncAzureOpenAI(
        azure_endpoint=url,
        api_version=env.get(clouds.AZURE_VERSION),
        api_key=key or None,
        azure_ad_token=None if key else clouds.first_set([clouds.AZURE_TOKEN], env),
        **shared,
    )


def _part(media: Media) -> JsonMap:
    url = f"data:{media.mime_type};base64,{media.base64}"
    if media.mime_type == PDF:
        return {"type": "file", "file": {"filename": media.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}
