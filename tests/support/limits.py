"""A usage limit as each adapter's provider tells of it."""

import time

from tests.support.model_server import Fail

# Claude Code tells of a reset only to a subscriber.
SUBSCRIPTION = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-token"}


def limit_for(adapter, seconds):
    resets_at = int(time.time() + seconds)
    if adapter == "codex":
        details = {"resets_at": resets_at, "plan_type": "plus"}
        return Fail(429, kind="usage_limit_reached", details=details)
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": resets_at,
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    }
    message = f"Rate limit reached. Please try again in {seconds}s."
    return Fail(
        429, message, seconds, headers=headers if adapter == "claude-code" else {}
    )


def subscribed(server):
    """The variables for that, with the scripted server in the way of any other host."""
    return SUBSCRIPTION | {"HTTPS_PROXY": server.url, "NO_PROXY": "127.0.0.1"}
