"""Check, before a run exists, that whoever starts it can be told from its approvers."""

from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.compiler import model


def check_key(pipeline: model.Pipeline, name: str | None, key: Path | None) -> None:
    signers = pipeline.hosting.get("signers")
    if key and not signers:
        raise UserError(
            f'{pipeline.path} has no "signers", so --key would prove nothing'
        )
    if signers and key and name:
        from squadron_gen.runtime.gates.trust import check_starter

        if not check_starter(signers, name, key):
            raise UserError(f'the signers file does not list {key} for "{name}"')
    elif signers:
        for each in model.family(pipeline):
            for step in filter(_forbids_self_approval, model.walk(each.steps)):
                raise UserError(
                    f'"{step.id}" forbids self-approval, so the run needs proof of who'
                    " started it; add --as NAME --key FILE"
                )


def _forbids_self_approval(step: model.StepNode) -> bool:
    options = step.action.options if isinstance(step.action, model.GateNode) else {}
    allowed = options.get("allow_self_approval")
    return isinstance(allowed, model.Const) and not allowed.value
