"""Which commands run in the sandbox, and the network and the secrets that each has.

A command or a tool is sandboxed only by its own `permissions`. Those of a container or
a pipeline are for agents.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from squadron_gen.common.credentials import may_name_a_credential
from squadron_gen.compiler.inherited import Options
from squadron_gen.compiler.model import (
    CommandToolNode,
    Const,
    MapOf,
    Ref,
    Text,
    ToolNode,
    Value,
    is_sandboxed_command,
)
from squadron_gen.compiler.sites import Site


class Sandbox(NamedTuple):
    # The entries of its `network`.
    network: tuple[str, ...]
    # The variables of its own `env` that may hold a secret. It is given no others.
    secrets: tuple[str, ...]


def command_sandbox(site: Site) -> Sandbox | None:
    """That of a `run` step, a `python` step or a poll. None if it runs outside."""
    if not is_sandboxed_command(site.step):
        return None
    return Sandbox(site.step.network, _secrets_among(site.step.env, site))


def tool_sandbox(site: Site, tool: ToolNode | None) -> Sandbox | None:
    """That of a tool which the step grants. A server always runs outside."""
    if not (isinstance(tool, CommandToolNode) and tool.is_sandboxed):
        return None
    env = tool.options.get("env")
    own = env.entries if isinstance(env, MapOf) else {}
    return Sandbox(tool.network, _secrets_among(own, site, site.step.env))


def shell_sandbox(site: Site, options: Options) -> Sandbox | None:
    """That of the shell of an agent with these options. It is never given a secret."""
    if site.permissions(options) != "sandboxed":
        return None
    return Sandbox(site.step.network, ())


def _secrets_among(
    own: Mapping[str, Value], site: Site, *between: Mapping[str, Value]
) -> tuple[str, ...]:
    around = [*site.outwards()][::-1]
    secrets = {name for each in around for name in each.pipeline.secrets}
    secrets |= {
        each.pipeline.hosting.get("forge", {}).get("token", "") for each in around
    }
    for layer in (*_layers(around), *between):
        secrets |= {name for name in layer if _holds_secret(name, layer[name], secrets)}
    return tuple(name for name in own if _holds_secret(name, own[name], secrets))


def _layers(around: list[Site]) -> Iterator[Mapping[str, Value]]:
    """Each `env` that the last site's own overrides, outermost first."""
    for site in around:
        yield site.pipeline.env
        if site is not around[-1]:
            yield site.step.env


def _holds_secret(name: str, value: Value, secrets: set[str]) -> bool:
    """Text that is written in the file is no secret, whatever its name."""
    if isinstance(value, Const):
        return False
    parts = value.parts if isinstance(value, Text) else (value,)
    read = [p for p in parts if isinstance(p, Ref) and p.source in ("env", "arg")]
    is_declared = any(ref.source == "env" and ref.name in secrets for ref in read)
    names = (name, *(ref.name for ref in read))
    return is_declared or any(map(may_name_a_credential, names))
