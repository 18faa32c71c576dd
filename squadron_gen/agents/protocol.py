"""What an adapter is given and what it answers.

The fields typed `Any` hold JSON, in whatever shape the adapter or the schema gives it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from squadron_gen.common import capabilities
from squadron_gen.common.file_views import ON_DISK, FileView
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.common.write_bounds import WriteBounds

Permissions: TypeAlias = capabilities.Permissions
# The key, in a step's progress, of what a person tells the agent as it goes on.
MESSAGE = "message"


@dataclass(frozen=True)
class Usage:
    """Tokens and their cost. Cached input counts as input.

    `cost_usd` leaves out the models named in `unpriced`.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    unpriced: tuple[str, ...] = ()

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cost_usd + other.cost_usd,
            tuple(sorted({*self.unpriced, *other.unpriced})),
        )


@dataclass(frozen=True)
class Allowance:
    """What is left of a budget. None means that there is no limit."""

    usd: float | None = None
    tokens: int | None = None

    @property
    def spent(self) -> bool:
        return any(left is not None and left <= 0 for left in (self.usd, self.tokens))


@dataclass(frozen=True)
class Attachment:
    """A file that goes with the prompt."""

    name: str
    content: str
    encoding: Literal["utf8", "base64"] = "utf8"
    mime_type: str | None = None


@dataclass(frozen=True)
class Turn:
    """One prompt and its reply, from earlier in a conversation.

    `state` is JSON that only the adapter named in `adapter` reads. It describes this
    exchange, and no earlier one.
    """

    adapter: str
    prompt: str
    reply: str
    state: Any = None


@dataclass(frozen=True)
class ToolOutput:
    """What a granted tool gives back to the agent."""

    text: str
    is_error: bool = False


@dataclass(frozen=True)
class GrantedTool:
    """A tool that the step grants. `parameters` is the JSON Schema of its arguments.

    `call` takes the call's id and its arguments, and may raise NeedsPerson. When the
    step goes on, the adapter makes that call again, with the same id and arguments.
    """

    name: str
    description: str
    parameters: Any
    call: Callable[[str, Any], ToolOutput]


@dataclass(frozen=True)
class AgentEvent:
    """One thing that happened while an agent worked, for the step's transcript."""

    kind: Literal["system", "prompt", "message", "call", "result", "session", "note"]
    # For a `call`, its arguments as JSON text. For a `session`, the command that opens it.
    text: str
    tool: str | None = None
    call_id: str | None = None
    is_error: bool = False


@dataclass(frozen=True, kw_only=True)
class Request:
    """One question for an agent.

    `env` is the environment for the agent's commands. `adapter_env` adds the variables
    of the model's profile, and those that start with the adapter's name, such as
    `SHOUT_KEY` for an adapter called `shout`.

    Pass each message, tool call and result to `record`, and `squadron logs` shows it.
    After `squadron resume --continue`, `message` has the person's message.
    """

    prompt: str
    cwd: Path
    # The variables for the agent's commands: basic ones, and those of the pipeline.
    env: Mapping[str, str]
    # The keys and settings of the agent's provider. They are not for its commands.
    provider_env: Mapping[str, str] = field(default_factory=dict)
    timeout: float
    model: str | None = None
    # If an alias named the model, these four come from that alias.
    alias: str | None = None
    profile: str | None = None
    max_output_tokens: int | None = None
    tool_use: bool = True
    permissions: Permissions = "edit"
    agent_id: str | None = None
    thinking: str | None = None
    attachments: Sequence[Attachment] = ()
    schema: Any = None
    # Dotted paths that later steps read in the reply. It must have those in `needs`.
    needs: Sequence[str] = ()
    reads: Sequence[str] = ()
    # A strict schema for the model's own structured output. Any reply is still taken.
    reply_format: Any = None
    # Squid's `runtime`, `mode` and `sandbox`, where the step sets them.
    options: Mapping[str, str] = field(default_factory=dict)
    # An adapter sees `state` only in the turns that it made itself.
    history: Sequence[Turn] = ()
    # The `progress` of an exception that this same question raised before.
    progress: Any = None
    # What a person tells an agent that failed and now continues from `progress`.
    # The count for `max_turns` then starts again.
    message: str | None = None
    # Whether another model can take over. If so, do not wait long for an overloaded one.
    has_fallback: bool = False
    # Added to the adapter's own instructions.
    system: str | None = None
    # The most model calls that the answer may take.
    max_turns: int | None = None
    # How many of those an earlier reply took, when this asks for it to be corrected.
    turns_taken: int = 0
    tools: Sequence[GrantedTool] = ()
    # The names in `env` that the pipeline sets and that hold no secret, for a sandbox.
    own_variables: Collection[str] = ()
    # The hosts that a sandboxed shell may reach, as the step's `network` lists them.
    network: Sequence[str] = ()
    # The folders of the pipelines around the step, whose `.env` files a sandbox hides.
    homes: Sequence[Path] = ()
    # What the agent may not read at any level below `full`.
    key_files: KeyFiles = field(default_factory=KeyFiles)
    # Read the project's instructions and settings through this. A reviewer's view has
    # them as they were before the change.
    project_files: FileView = ON_DISK
    # The name and text of each AGENTS.md as the run found it, the nearest last. It is
    # for an adapter whose agent does not read such files by itself.
    conventions: Callable[[], Sequence[tuple[str, str]]] = tuple
    # Replaces the secrets that are known. All that a tool returns goes through it.
    mask: Callable[[str], str] = lambda text: text
    # What the agent may write. None protects the usual paths, and sets no other bound.
    writes: WriteBounds | None = None
    # Call `allowance` before every model call, and `spend` after it, even if it failed.
    allowance: Callable[[], Allowance] = Allowance
    spend: Callable[[Usage], None] = lambda usage: None
    # Returns a usage limit that another step has met on this account. If there is one,
    # raise it and do not call the model.
    account_limit: Callable[[], "UsageLimit | None"] = lambda: None
    log: Callable[[str], None] = lambda line: None
    warn: Callable[[str], None] = lambda line: None
    record: Callable[[AgentEvent], None] = lambda event: None
    should_stop: Callable[[], bool] = lambda: False

    @property
    def adapter_env(self) -> dict[str, str]:
        """The variables that the adapter, or its program, takes its settings from."""
        return {**self.provider_env, **self.env}


@dataclass(frozen=True)
class Reply:
    """An agent's whole answer. `state` comes back in a later request's history."""

    text: str
    state: Any = None
    session_key: str | None = None
    # Changes that the agent tried and was not allowed. Any of them fails the step.
    refused: Sequence[str] = ()
    # If False, an empty text is asked for again.
    used_tools: bool | None = None
    # The model calls that count against `max_turns`, with the request's `turns_taken`.
    turns: int = 0


class AgentError(Exception):
    """The agent gave no usable answer. The message names the cause.

    Raise it to fail the step. If the adapter can continue from where it stopped, it
    sets `progress` to the JSON that it needs for that. This comes back as
    `request.progress` when the step goes on.
    """

    progress: Any = None


class UsageLimit(AgentError):
    """The provider will not answer before `until`, in seconds since the epoch.

    Raise this kind of `AgentError` as `UsageLimit(message, until)`, and the run waits
    for the reset.
    """

    # Identifies the account, if the run uses several. An adapter need not set it.
    account = ""

    def __init__(self, message: str, until: float) -> None:
        super().__init__(message)
        self.until = until


@dataclass(frozen=True)
class AccountLimit:
    """A usage limit that a step waits out."""

    account: str
    until: float
    cause: str


class OutOfBudget(Exception):
    """The budget ran out before the answer. `progress` is JSON to continue from.

    An adapter that makes several model calls checks `request.allowance()` before each,
    and raises this once that is spent.
    """

    def __init__(self, progress: Any = None) -> None:
        super().__init__(progress)
        self.progress = progress


class OutOfQuota(OutOfBudget):
    """No model of the step can answer until a provider's limit has reset."""

    def __init__(self, progress: Any, limit: AccountLimit) -> None:
        super().__init__(progress)
        self.limit = limit


class NeedsPerson(Exception):
    """A tool call waits at a gate. The adapter adds the `progress` to continue from."""

    def __init__(self, question: Any, progress: Any = None) -> None:
        super().__init__(question, progress)
        self.question, self.progress = question, progress


class Adapter(Protocol):
    """A way to reach an agent.

    JSON extraction, schema checks and the budget check before the first call are done
    for the adapter.

    An adapter may have an attribute `honours`, which lists the features that it
    supports: any of `system`, `maxTurns`, `tools` and `sandboxed`. A step that uses a
    feature which is not listed is refused.
    """

    def ask(self, request: Request) -> Reply:
        """Answer within `request.timeout` seconds, or raise AgentError."""
