"""The `openai` adapter: Chat Completions, or Responses for the models that need it.

It reaches any Chat Completions endpoint, and OpenAI's Responses API. It needs the key
of the model's profile. Tools, earlier turns, budgets and usage limits work as they do
for `anthropic`, and its requests keep a stable prefix too.
"""

from squadron_gen.agents.adapters.openai_chat import ChatApi
from squadron_gen.agents.adapters.openai_responses import ResponsesApi
from squadron_gen.agents.adapters.tool_loop import run_tool_loop
from squadron_gen.agents.models.specs import spec_of
from squadron_gen.agents.protocol import Reply, Request


def ask(request: Request) -> Reply:
    spec = spec_of(request)
    reasons = request.thinking not in (None, "off")
    if spec.api == "responses" or (spec.api == "responses-to-reason" and reasons):
        return run_tool_loop(ResponsesApi(request, spec))
    return run_tool_loop(ChatApi(request, spec))
