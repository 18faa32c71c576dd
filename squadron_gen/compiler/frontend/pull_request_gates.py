"""Lower and check the keys of a gate that asks on a pull request."""

import re

from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.forge_steps import read_pull_request
from squadron_gen.compiler.model import Const, Value
from squadron_gen.syntax.document import Item

_ACCOUNT_OR_TEAM = re.compile(r"@?[\w.-]+(\[bot\]|/[\w.-]+)?", re.ASCII)
_LISTS = {"approvers": "approvers", "requiredApprovers": "required_approvers"}


def pull_request_options(context: Context) -> dict[str, Value]:
    """Those that are added to the gate's other options, or replace them."""
    config, report = context.config, context.report
    if not config["pullRequest"]:
        if config["approvals"]:
            message = "only a gate on a pull request can tell one person from another"
            report.error(config["approvals"].key_span, message, "add pullRequest: $pr")
        return {}
    if config["input"].items():
        message = "an answer on a pull request has no fields"
        hint = f"read what the approver wrote as ${context.entry.id}.comment"
        report.error(config["input"].key_span, message, hint)
    if config["autoApprove"].data() is True:
        message = "a gate that approves itself asks on no pull request"
        report.error(config["autoApprove"].key_span, message, "remove one of the two")
    options = {"pull_request": read_pull_request(context, config["pullRequest"])}
    allowed: list[str] = []
    for key, name in _LISTS.items():
        if names := _accounts(context, config[key]):
            options[name], allowed = Const(list(names)), names
    approvals = config["approvals"].data()
    if isinstance(approvals, int | float) and approvals > 1:
        options["approvals"] = Const(int(approvals))
        people = {name.casefold() for name in allowed}
        has_team = any("/" in name for name in people)
        if people and not has_team and len(people) < approvals:
            message = f"only {len(people)} may approve, so this gate could never pass"
            report.error(
                config["approvals"].span, message, "list more people, or a team"
            )
    return options


def _accounts(context: Context, listed: Item) -> list[str]:
    for item in listed.items():
        if not _ACCOUNT_OR_TEAM.fullmatch(item.text.strip()):
            message = f'"{item.text}" names no account or team on a forge'
            context.report.error(item.span, message, "write LOGIN or ORGANIZATION/TEAM")
    return [name.strip().removeprefix("@") for name in listed.texts()]
