"""The `openai` adapter: Chat Completions, or Responses for the models that need it."""

from squadron_gen.agents.model_specs import spec_of
from squadron_gen.agents.openai_chat import ChatApi
from squadron_gen.agents.openai_responses import ResponsesApi
from squadron_gen.agents.protocol import Reply, Request
from squadron_gen.agents.tool_loop import converse


def ask(request: Request) -> Reply:
    spec = spec_of(request)
    reasons = request.thinking not in (None, "off")
    if spec.api == "responses" or (spec.api == "responses-to-reason" and reasons):
        return converse(ResponsesApi(request, spec))
    return converse(ChatApi(request, spec))
