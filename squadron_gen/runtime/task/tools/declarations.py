"""The tools that a generated module declares, and grants by a step's `tools`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict

from squadron_gen.common.values import Json, as_text, plain
from squadron_gen.runtime.task.shell import Integer, Shell


class Argument(TypedDict, total=False):
    type: Literal["string", "number", "integer", "boolean", "object"]
    description: str
    required: bool
    default: Json


@dataclass(frozen=True, kw_only=True)
class Confirm:
    """Who may approve a tool call, and after how many seconds no answer counts as a no."""

    required_approvers: Sequence[str] = ()
    allow_self_approval: bool = True
    timeout: float | None = None


@dataclass(frozen=True)
class CommandTool:
    """A command that an agent may run. Its argument `a-b` is the variable `sq_a_b`.

    `values` are further variables, and `integers` the arguments that stand in `$(( ))`.
    """

    name: str
    _: KW_ONLY
    run: str
    description: str = ""
    args: Mapping[str, Argument] = field(default_factory=dict)
    values: Mapping[str, Json | Integer] = field(default_factory=dict)
    integers: Sequence[str] = ()
    shell: Shell | None = None
    permissions: Literal["sandboxed"] | None = None
    network: Sequence[str] = ()
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 300
    confirm: bool | Confirm = False

    def fingerprint_data(self) -> dict[str, Any]:
        values = {
            name: as_text(value.value if isinstance(value, Integer) else value)
            for name, value in self.values.items()
        }
        return _those_set(
            name=self.name,
            description=self.description,
            args=self.args,
            run=self.run,
            values=values,
            # The default was sh once, so stored fingerprints name neither.
            shell=self.shell if self.shell == "bash" else None,
            permissions=self.permissions,
            network=self.network,
            cwd=self.cwd,
            env=self.env,
            confirm=_confirm_data(self.confirm),
        )


@dataclass(frozen=True)
class McpServer:
    """A `command` that speaks the Model Context Protocol, or a `url` that does.

    `timeout` is for its start, and for each call.
    """

    name: str
    _: KW_ONLY
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 300
    confirm: bool | Confirm = False
    # None grants every tool that it has.
    only: str | None = None

    def tool(self, name: str) -> "McpServer":
        """Grant just this one of its tools."""
        return replace(self, only=name)

    def fingerprint_data(self) -> dict[str, Any]:
        return _those_set(
            name=self.name,
            tool=self.only,
            command=self.command,
            args=self.args,
            env=self.env,
            url=self.url,
            headers=self.headers,
            confirm=_confirm_data(self.confirm),
        )


@dataclass(frozen=True)
class AskTool:
    """Lets the agent put a question to a person."""

    name: str = "ask"

    def fingerprint_data(self) -> dict[str, Any]:
        return {"name": self.name}


ASK = AskTool()

Tool: TypeAlias = CommandTool | McpServer | AskTool


def waits(tool: Tool) -> bool:
    """Whether each of its calls waits for a person."""
    return isinstance(tool, AskTool) or bool(tool.confirm)


def preview_of(tool: Tool) -> Json:
    """As with a step's `env`, the values of variables and headers are not shown."""
    data = tool.fingerprint_data()
    return data | {key: list(data[key]) for key in ("env", "headers") if key in data}


def _confirm_data(confirm: bool | Confirm) -> Json:
    if isinstance(confirm, bool):
        return confirm
    return {
        "requiredApprovers": confirm.required_approvers,
        "allowSelfApproval": confirm.allow_self_approval,
    }


def _those_set(**fields: Any) -> dict[str, Any]:
    return {key: plain(value) for key, value in fields.items() if value}
