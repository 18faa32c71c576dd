"""Which commands run in the sandbox, and the network and the secrets that each has.

A command or a tool is sandboxed only by its own `permissions`. Those of a container or
a pipeline are for agents.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from squadron_gen.compiler.inherited import Options
from squadron_gen.compiler.model import (
    CommandToolNode,
    Const,
    MapOf,
    Reading,
    Ref,
    Text,
    ToolNode,
    Value,
    grants_of,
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
    return Sandbox(tool.network, _secrets_among(_env_of(tool), site, site.step.env))


def shell_sandbox(site: Site, options: Options) -> Sandbox | None:
    """That of the shell of an agent with these options. It is never given a secret."""
    if site.permissions(options) != "sandboxed":
        return None
    return Sandbox(site.step.network, ())


def stray_secrets(site: Site) -> Iterator[Ref]:
    """Where a sandboxed command or tool reads a secret that its own `env` does not."""
    step = site.step
    if is_sandboxed_command(step):
        yield from _strays(step.readings, step.env, _declared(site))
    for tool in (grant.tool for grant in grants_of(step)):
        if isinstance(tool, CommandToolNode) and tool.is_sandboxed:
            yield from _strays(tool.readings, _env_of(tool), _declared(site, step.env))


def _strays(
    readings: Iterable[Reading], own: Mapping[str, Value], secrets: set[str]
) -> Iterator[Ref]:
    named = {ref.name for value in own.values() for ref in _references(value)}
    read = (ref for ref, role in readings if role == "value" and ref.source == "env")
    return (ref for ref in read if ref.name in secrets - named)


def _env_of(tool: ToolNode) -> Mapping[str, Value]:
    env = tool.options.get("env")
    return env.entries if isinstance(env, MapOf) else {}


def _secrets_among(
    own: Mapping[str, Value], site: Site, *between: Mapping[str, Value]
) -> tuple[str, ...]:
    secrets = _declared(site, *between)
    return tuple(name for name in own if _holds_secret(name, own[name], secrets))


def _declared(site: Site, *between: Mapping[str, Value]) -> set[str]:
    """The secrets around the step, and the variables that are made from them."""
    around = [*site.outwards()][::-1]
    secrets = {name for each in around for name in each.pipeline.secrets}
    secrets |= {
        each.pipeline.hosting.get("forge", {}).get("token", "") for each in around
    }
    for layer in (*_layers(around), *between):
        secrets |= {name for name in layer if _holds_secret(name, layer[name], secrets)}
    return secrets


def _layers(around: list[Site]) -> Iterator[Mapping[str, Value]]:
    """Each `env` that the last site's own overrides, outermost first."""
    for site in around:
        yield site.pipeline.env
        if site is not around[-1]:
            yield site.step.env


def _references(value: Value) -> list[Ref]:
    parts = value.parts if isinstance(value, Text) else (value,)
    return [part for part in parts if isinstance(part, Ref)]


def _holds_secret(name: str, value: Value, secrets: set[str]) -> bool:
    """Text that is written in the file is no secret, whatever its name."""
    if isinstance(value, Const):
        return False
    # Imported here, so that a pipeline with no sandbox does not compile its patterns.
    from squadron_gen.common.credentials import may_name_a_credential

    read = [ref for ref in _references(value) if ref.source in ("env", "arg")]
    is_declared = any(ref.source == "env" and ref.name in secrets for ref in read)
    names = (name, *(ref.name for ref in read))
    return is_declared or any(map(may_name_a_credential, names))
