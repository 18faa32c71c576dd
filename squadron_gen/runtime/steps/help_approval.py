"""Hold `resume --continue` and `--done` to the pipeline's rules for approvers."""

import base64
import os

from squadron_gen.common.folders import root_of
from squadron_gen.lifecycle.git import handover
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.help import Help, TakenHelp, record_taken
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.approvers import (
    for_approvers,
    is_from_an_approver,
    limits_approvers,
)
from squadron_gen.runtime.steps.gate import await_decision, by_whom, why
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate

_MOST_NAMED = 100


def refusal_of_help(scope: Scope, step_id: str, step: str, given: Help) -> str | None:
    """None if the run takes it. Unless an approver gave it, this raises Waiting first."""
    session, journal = scope.session, scope.session.journal
    taken = TakenHelp(step, given.kind, given.by)
    address = addresses.sub_address(step, f"help-{given.digest}")
    if not journal.get(Records.GATE, address):
        if not limits_approvers(session):
            record_taken(journal, given, taken)
            return None
        if is_from_an_approver(session, step, given):
            proof = "signature" if Trust.read(journal).signers else None
            taken = taken._replace(approved_by=given.by, verified_by=proof)
            record_taken(journal, given, taken)
            return None
    question = for_approvers(scope, _question(scope, step_id, address, given))
    is_in_files = not given.message and given.patch is None
    decision = await_decision(scope, question, shows_files=is_in_files)
    if not decision["approved"]:
        return (
            f'The help for "{step_id}" was rejected{by_whom(decision)}{why(decision)}'
        )
    proof = "forge" if question.on_forge else None
    if Trust.read(journal).guards(question):
        proof = "signature"
    taken = taken._replace(approved_by=decision["by"], verified_by=proof)
    record_taken(journal, given, taken)
    return None


def _question(scope: Scope, step_id: str, address: str, given: Help) -> Gate:
    """It is the same in every pass, since a signature covers it."""
    who = given.by or "Someone"
    if given.message:
        prompt = (
            f'{who} has a message for the agent of "{step_id}".'
            " Approve to let the agent go on with it."
        )
        return Gate(address=address, id=step_id, prompt=prompt, preview=given.message)
    prompt = f'{who} has finished "{step_id}" by hand'
    if given.patch:
        prompt += f", with changes to {_files_in(scope, given.patch)}"
    prompt += ". Approve to take that as the step's work."
    return Gate(address=address, id=step_id, prompt=prompt, preview=given.output)


def _files_in(scope: Scope, patch: str) -> str:
    folder = scope.step_env.folder()
    top = Workspace(root_of(folder) or folder, os.environ)
    paths = handover.paths_in(top, base64.b64decode(patch))
    more = f" and {len(paths) - _MOST_NAMED} more" if paths[_MOST_NAMED:] else ""
    return ", ".join(paths[:_MOST_NAMED]) + more
