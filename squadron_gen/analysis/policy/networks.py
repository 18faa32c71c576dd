"""Tell how a step could reach more hosts than a rule's `network` allows."""

from collections.abc import Iterator, Sequence

from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.network import beyond
from squadron_gen.compiler import model
from squadron_gen.compiler.sites import Site

_CONFINE = 'give it "permissions: sandboxed"'


def network_faults(allowed: Sequence[str], site: Site) -> Iterator[tuple[str, str]]:
    """Each is what is wrong, and the remedy."""
    step, name = site.step, f'"{site.step.id}"'
    levels = {site.permissions(options) for _, options in site.uses(Trait.WORKS)}
    is_command = isinstance(step.action, model.ShellCommand | model.PythonNode)
    if "full" in levels or (is_command and not model.is_sandboxed_command(step)):
        yield f"{name} runs outside the sandbox, so it may reach any host", _CONFINE
    if "setup" in model.isolate_of(step):
        what = f'the "setup" of {name} runs outside the sandbox'
        yield what, "move it into a sandboxed step"
    yield from _beyond(name, step.network, allowed)
    for tool in filter(None, (grant.tool for grant in model.grants_of(step))):
        subject = f'"{tool.name}", which {name} grants,'
        if not isinstance(tool, model.CommandToolNode):
            yield f"{subject} runs outside the sandbox", "do not grant a server here"
        elif not tool.is_sandboxed:
            yield f"{subject} runs outside the sandbox", _CONFINE
        else:
            yield from _beyond(subject, tool.network, allowed)


def _beyond(
    subject: str, listed: Sequence[str], allowed: Sequence[str]
) -> Iterator[tuple[str, str]]:
    if more := beyond(listed, allowed):
        hint = 'take that out of its "network", or add it to the rule'
        yield f"{subject} may reach {', '.join(more)}", hint
