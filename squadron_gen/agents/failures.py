"""The ways in which an agent fails: their kinds, their words, and how to tell them."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import Any

from squadron_gen.agents.protocol import AgentError, UsageLimit
from squadron_gen.agents.reset_times import (
    reset_in_error,
    reset_in_text,
    seconds_to_wait,
)
from squadron_gen.common import limits
from squadron_gen.common.values import dig

# Every adapter uses the same words, so that one `retryOn` fits all.
TOO_LONG = f"the agent gave more than {limits.OUTPUT_BYTES // limits.MIB} MiB of output"
STOPPED = "the agent was stopped"
CUT = "the model's reply was cut off before its end"
TRUNCATED = "the model's reply was truncated at its token limit"
EMPTY = "the agent gave an empty reply and did no work"
REFUSAL = "the model refused to answer"
# In seconds, for a reset time that has passed by this machine's clock.
_SHORTEST_WAIT = 1.0
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(prompt|input) is too long"
    r"|maximum context length|input token count|exceeds? (the )?context (window|limit)"
    r"|request_too_large",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:tokens > |context length is |context size \(|tokens allowed \(?)(\d+)"
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|ModelNotFound|unknown model|invalid model|not a valid model"
    r"|model identifier is invalid|model is not supported"
    r"|model\b.{0,100}\b(not found|not exist|no longer available|retired)",
    re.IGNORECASE,
)
_SCHEMA = re.compile(
    r"schema|grammar|response_format|(output_config|text)\.format", re.IGNORECASE
)
# The status that an error inside a stream would have had, by a word in its type.
_STATUSES = {
    "overloaded": 529,
    "rate_limit": 429,
    "throttling": 429,
    "timeout": 504,
    "unavailable": 503,
    "api_error": 500,
    "server": 500,
    "modelstream": 500,
}


class TransientError(AgentError):
    """A failure that may pass. `wait` is what the server asked for, in seconds."""

    def __init__(self, message: str, wait: float | None = None, tries: int = 10):
        super().__init__(message)
        self.wait = wait
        self.tries = tries


class RateLimited(TransientError):
    """The account is over a limit, which resets after `wait`."""


class Unavailable(AgentError):
    """The model is unknown, retired or still overloaded. Another may take over."""


class ContextOverflow(AgentError):
    """The conversation is too long. `window` is the limit in tokens, if it was given."""

    def __init__(self, message: str, window: int | None = None):
        super().__init__(message)
        self.window = window


class SchemaRefused(AgentError):
    """The server will not enforce the schema that it was sent."""


class Truncated(AgentError):
    """The reply reached its token limit after `text`."""

    def __init__(self, text: str = ""):
        super().__init__(TRUNCATED)
        self.text = text


def timed_out(seconds: float, cause: str = "") -> str:
    """The message for a missed deadline, with the last fault before it."""
    last = f"; the last fault was: {excerpt(cause)}" if cause else ""
    return f"timeout: the agent gave no answer in {seconds:.4g} seconds{last}"


def too_many_turns(limit: int) -> str:
    """The message for an agent that has used up its step's `maxTurns`."""
    turns = "1 turn" if limit == 1 else f"{limit} turns"
    return f"the agent had not finished after {turns}, which is the step's maxTurns"


def excerpt(text: str, most: int = 600) -> str:
    """Both ends of a long text, since a cause may stand at either."""
    text = text.strip()
    if len(text) <= most:
        return text
    # No word is split, since half of a secret would escape being masked.
    head = re.sub(r"\S{1,200}\Z", "", text[: most // 2])
    tail = re.sub(r"\A\S{1,200}", "", text[-most // 2 :])
    return f"{head}[...]{tail}"


def http_failure(status: int, error: Any, retry_after: str | None = None) -> AgentError:
    """The failure for a status and its body, in any provider's form."""
    detail, labels = _described(error)
    message = f"the model's server answered {status}: {excerpt(detail)}"
    wait = seconds_to_wait(retry_after)
    if _is_limit(status, detail):
        until = reset_in_error(_unwrapped(error)) or reset_in_text(detail)
        if wait is None and until:
            wait = max(until - time.time(), _SHORTEST_WAIT)
        if wait is not None and "insufficient_quota" not in labels:
            return RateLimited(message, wait)
    if "insufficient_quota" in labels:
        return AgentError(f"the account has no credit: {excerpt(detail)}")
    if status in (401, 402, 403):
        return AgentError(message)
    if status != 429 and _OVERFLOW.search(f"{labels} {detail}"):
        window = _WINDOW.search(detail)
        return ContextOverflow(message, int(window[1]) if window else None)
    if status in (408, 409, 429) or status >= 500:
        return TransientError(message, wait)
    if status in (404, 410) or _UNKNOWN_MODEL.search(f"{labels} {detail}"):
        return Unavailable(message)
    return SchemaRefused(message) if _SCHEMA.search(detail) else AgentError(message)


def stream_failure(error: Any) -> AgentError:
    """The failure for an error that came inside a stream, whose own status is 200."""
    labels = _described(error)[1].lower()
    numbered = re.search(r"\b[45]\d\d\b", labels)
    named = (status for word, status in _STATUSES.items() if word in labels)
    return http_failure(int(numbered[0]) if numbered else next(named, 400), error)


def program_failure(
    message: str, status: int | None = None, zone: tzinfo | None = None
) -> AgentError:
    """The failure of a program that has done its own retrying. It tells times in `zone`."""
    if _is_limit(status, message) and (until := reset_in_text(message, zone)):
        return UsageLimit(message, until)
    if status in (401, 402, 403):
        return AgentError(message)
    is_busy = status in (404, 410, 429) or (status or 0) >= 500
    kind = Unavailable if is_busy or _UNKNOWN_MODEL.search(message) else AgentError
    return kind(message)


def _is_limit(status: int | None, text: str) -> bool:
    """Anthropic answers 400 for a monthly limit, and Codex gives no status."""
    return status == 429 or "usage limit" in text.lower()


def cut_off(cause: object = "") -> TransientError:
    return TransientError(f"{CUT}: {cause}" if str(cause) else CUT, tries=3)


def unreachable(url: object, error: Exception) -> TransientError:
    return TransientError(f"cannot reach {url}: {error.__cause__ or error}", tries=3)


@contextmanager
def setting_errors() -> Iterator[None]:
    """Around the making of a client, which reads addresses and proxy variables."""
    from httpx2 import InvalidURL

    try:
        yield
    except InvalidURL as error:
        cause = f"the provider's address, or a proxy variable, is not valid: {error}"
        raise AgentError(cause) from None
    except ValueError as error:
        if "proxy" not in str(error):
            raise AgentError(
                f"the provider's settings do not fit together: {error}"
            ) from None
        raise AgentError(
            "a proxy variable such as ALL_PROXY must start with http://, https://, "
            "socks5:// or socks5h://"
        ) from None


def _unwrapped(error: Any) -> Any:
    # Gemini puts its error in a list.
    return dig(error, "0.error") or dig(error, "error") or error


def _described(error: Any) -> tuple[str, str]:
    """An error's words, and its type and code."""
    error = _unwrapped(error)
    if not isinstance(error, dict):
        return str(error), ""
    # OpenRouter's own message only says that the provider failed.
    words = (error.get("message") or error, dig(error, "metadata.raw"))
    labels = (error.get("type"), error.get("code"))
    return ": ".join(map(str, filter(None, words))), " ".join(map(str, labels))
