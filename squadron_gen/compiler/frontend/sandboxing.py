"""Check that `permissions` and `network` stand where a sandbox can hold them."""

from squadron_gen.common.action_kinds import Trait
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.network import check_entries, stated_network
from squadron_gen.compiler.model import (
    Ask,
    InvalidStep,
    PythonNode,
    ShellCommand,
    StepNode,
    Subtasks,
)
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item


def check_step_sandbox(context: Context, step: StepNode) -> None:
    item, report = context.entry.item, context.report
    if isinstance(step.action, ShellCommand | PythonNode):
        _check_level(step, item["permissions"], report)
        check_command_network(item, report)
        return
    if step.kind == "wait" and item["permissions"]:
        message = '"permissions" has no effect on a wait that runs no command'
        report.warn(item["permissions"].key_span, message, "remove it")
    if not (network := stated_network(context)):
        return
    check_entries(network, report)
    if item["network"] and context.config["network"]:
        message = 'this step has "network" twice'
        report.error(item["network"].key_span, message, "remove one")
    elif not (_is_agent(step) or isinstance(step.action, InvalidStep)):
        message = f'"network" has no effect on this {step.kind} step'
        hint = "put it on each sandboxed command or agent that needs it"
        report.error(network.key_span, message, hint)


def check_command_network(item: Item, report: Report) -> None:
    """`item` is a step that runs a command, or the declaration of a tool."""
    check_entries(item["network"], report)
    if item["network"] and item["permissions"].text != "sandboxed":
        message = '"network" is for a sandbox, and this command runs outside it'
        report.error(item["network"].key_span, message, 'add "permissions: sandboxed"')


def _check_level(step: StepNode, item: Item, report: Report) -> None:
    # The author counts on a limit that nothing holds.
    if step.permissions not in (None, "sandboxed", "full"):
        message = f'a {step.kind} step cannot be limited to "{step.permissions}"'
        hint = 'write "permissions: sandboxed"'
        if step.permissions != "edit":
            hint += ', with "writes: []" if it is to change no file'
        report.error(item.key_span, message, hint, since=2)


def _is_agent(step: StepNode) -> bool:
    if isinstance(step.action, Subtasks):
        return step.action.subtasks[0].kind.has(Trait.WORKS)
    return isinstance(step.action, Ask)
