"""Record a person's help for the agents at which a run has failed, for its next pass."""

import base64
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of
from squadron_gen.common.identity import user_identity
from squadron_gen.common.masking import Masker
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import handover, staging
from squadron_gen.lifecycle.git.run_change import written_since
from squadron_gen.lifecycle.git.secret_scan import Scanner, in_words
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.signer_names import key_in, names_of
from squadron_gen.runs.stuck_steps import can_continue, failed_steps, is_agents_work
from squadron_gen.runtime.approvals import signatures
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting.worker.clones import REFS
from squadron_gen.runtime.journal.drivers import last_driver
from squadron_gen.runtime.journal.help import Help, agents_failure, record_help
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, SavedRecord, StepRecord
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.session.changes import WORKTREE, worktree_name
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import FAILED

_MOST_NAMED = 10


class Offer(NamedTuple):
    """What `--continue` and `--done` say, and who says it."""

    by: str | None
    message: str | None
    # By step, as it was named, its output if that is given.
    done: Mapping[str, str | None]
    # The SSH key to sign it with, or a folder that has it.
    key: Path | None = None


def record_offer(
    journal: Journal, run: str, offer: Offer, say: Callable[[str], None]
) -> list[str]:
    """Returns the addresses of the records. If it raises UserError, it has written none."""
    mask = Masker(credentials_in(os.environ).values())
    done = {name: mask(output) for name, output in offer.done.items()}
    trust = Trust.read(journal)
    name, key = _helper(offer, trust.signers)
    offer = Offer(name, mask(offer.message), done)
    finished = _finished(journal, run, offer, say)
    helps = finished | _continued(journal, offer, finished, say)
    if key:
        helps = {step: _signed(step, each, trust, key) for step, each in helps.items()}
    return [record_help(journal, step, each) for step, each in helps.items()]


def _helper(offer: Offer, signers: str) -> tuple[str | None, Path | None]:
    """Their name, and their key where a signature would prove it."""
    if not (offer.key and signers):
        return offer.by or user_identity(), None
    key = offer.key
    if key.is_dir():
        key = key_in(key, signers, [offer.by] if offer.by else [])
    return offer.by or next(iter(names_of(key, signers)), None) or user_identity(), key


def _signed(step: str, given: Help, trust: Trust, key: Path) -> Help:
    statement = trust.help_statement(step, given)
    signature = signatures.sign(key, statement)
    if not signatures.verify(trust.signers, given.by or "", statement, signature):
        raise UserError(f'the signers file does not list {key} for "{given.by}"')
    return given._replace(signature=signature)


@contextmanager
def helping(run: RunHandle, offer: Offer, say: Callable[[str], None]) -> Iterator[None]:
    """Around a resume. If that comes to no pass, a later one does not find the help."""
    journal = run.journal
    recorded = record_offer(journal, str(run.id), offer, say)
    driver = last_driver(journal)
    try:
        yield
    except BaseException:
        if recorded and last_driver(journal) == driver:
            with suppress(PrefectUnavailable, httpx.HTTPError):
                _withdraw_unless_scheduled(run, recorded)
        raise


def _withdraw_unless_scheduled(run: RunHandle, recorded: Sequence[str]) -> None:
    state = run.client.read_flow_run(run.id).state
    for address in recorded if state and state.is_final() else ():
        run.journal.forget(Records.CHOICE, address)


def _continued(
    journal: Journal,
    offer: Offer,
    finished: dict[str, Help],
    say: Callable[[str], None],
) -> dict[str, Help]:
    if not offer.message:
        return {}
    failed = [s for s in failed_steps(journal) if s["address"] not in finished]
    stuck = [step["address"] for step in failed if can_continue(journal, step)]
    if not stuck:
        raise UserError(_nothing_to_continue(failed))
    if stuck[1:]:
        say(f"The message goes to each of {', '.join(stuck)}.")
    return {at: Help(journal.generation(at), offer.by, offer.message) for at in stuck}


def _nothing_to_continue(failed: Sequence[StepRecord]) -> str:
    agents = [s for s in failed if ActionKind(s["type"]).has(Trait.CALLS_MODEL)]
    if not agents:
        return "--continue is for a run that has failed at an agent, and this has not"
    return (
        f'"{agents[0]["address"]}" left no conversation to go on with. Its agent had'
        " made no tool call, had given its reply, wrote out of bounds, or keeps no"
        " session. Resume without --continue to start it again"
    )


def _finished(
    journal: Journal, run: str, offer: Offer, say: Callable[[str], None]
) -> dict[str, Help]:
    found = [(_step_named(journal, *each), each[1]) for each in offer.done.items()]
    failed = [step for step, _ in found if step["result"].get("status") == FAILED]
    has_clone = bool(journal.every(Records.CLONE))
    patch = (
        _patch_from_here(journal, run, failed, say) if failed and has_clone else None
    )
    return {
        step["address"]: Help(
            journal.generation(step["address"]),
            offer.by,
            output=output,
            patch=patch,
            shared_with=[
                other["writes"]
                for other in failed
                if other is not step and "writes" in other
                if other.get("root") == step.get("root")
            ],
        )
        for step, output in found
    }


def _step_named(journal: Journal, name: str, output: str | None) -> StepRecord:
    failed = failed_steps(journal)
    candidates = failed + ([] if output is None else _lacking_output(journal))
    named = [step for step in candidates if step["address"] == name]
    named = named or [step for step in candidates if _is_called(step, name)]
    if not named:
        names = ", ".join(f'"{step["address"]}"' for step in failed)
        where = f"it has failed at {names}" if names else "it has not failed at a step"
        raise UserError(f'the run has not failed at "{name}"; {where}')
    if named[1:]:
        choices = ", ".join(step["address"] for step in named)
        raise UserError(f'"{name}" stands for several steps; name one of {choices}')
    if not is_agents_work(named[0]):
        raise UserError(
            f'"{name}" is a {named[0]["type"]} step, and --done takes only an agent\'s'
            " work. Resume without it to run the step again"
        )
    return named[0]


def _lacking_output(journal: Journal) -> list[StepRecord]:
    """Those that were finished by hand, where a later step may have failed for that."""
    steps = journal.current(Records.STEP).values()
    return [step for step in steps if step.get("lacks_output")]


def _is_called(step: StepRecord, name: str) -> bool:
    path = addresses.without_counts(step["address"])
    # One of a step's several actions is named after both.
    paths = path, path.removesuffix(f" {step['type']}")
    spellings = name, addresses.segment(name)
    return any(f"/{each}".endswith(f"/{end}") for each in paths for end in spellings)


def _patch_from_here(
    journal: Journal, run: str, steps: Sequence[StepRecord], say: Callable[[str], None]
) -> str:
    """How this checkout differs from the files that the run has saved."""
    if len({step.get("root") for step in steps}) > 1:
        raise UserError("these steps work in different checkouts; finish one at a time")
    root = root_of(Path.cwd())
    top = Workspace(root or Path.cwd(), os.environ, secrets=credentials_in(os.environ))
    tree, commands = _saved_files(journal, run, steps[0], top)
    if not (root and tree and handover.builds_on(top, tree)):
        raise UserError(
            "a deployed run has a clone of its own, so finish the work in a checkout of"
            f" its files, and give --done from there. To get them:\n  {commands}"
        )
    now, left_out = staging.staged_tree(top, Scanner(top, git.head(top)))
    if left_out:
        say(f"Left out, since {in_words(left_out)}.")
    failures = (agents_failure(journal, step["address"]) or step for step in steps)
    since = min(failure["at"] for failure in failures)
    untracked = staging.untracked(top).files
    if older := [path for path in untracked if not written_since(root, path, since)]:
        say(f"Left out, as untracked files from before the failure: {_some(older)}.")
        now = handover.without(top, now, older)
    say(f"Taking the changes to {_some(git.changed_paths(top, tree, now))}.")
    return base64.b64encode(handover.patch_between(top, tree, now)).decode()


def _some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if paths[_MOST_NAMED:] else ""
    return (", ".join(paths[:_MOST_NAMED]) or "no file") + more


def _saved_files(
    journal: Journal, run: str, step: StepRecord, top: Workspace
) -> tuple[str | None, str]:
    """The tree of the step's checkout, if it is known here, and the commands that get it."""
    saves = journal.every(Records.SAVED)
    saved: SavedRecord | None = max(saves, key=lambda r: r["address"], default=None)
    if not (saved and saved["commit"] and saved["state"]):
        base = journal.get(Records.BASE, 1)
        assert base
        tree = git.query(top, "rev-parse", "--verify", f"{base['commit']}^{{tree}}")
        return tree, f"git fetch origin && git switch --detach {base['commit']}"
    fetch = f"git fetch origin {REFS}{run} && git switch --detach"
    if step.get("root", "").startswith(WORKTREE):
        for each in saved["state"].get("worktrees", ()):
            if worktree_name(Path(each["folder"])) == step["root"]:
                commit = f'"$(git commit-tree -m Start {each["files"]})"'
                return each["files"], f"{fetch} {commit}"
        raise UserError(
            f'the worktree of "{step["address"]}" is gone; resume without --done'
        )
    return saved["state"]["files"], f"{fetch} FETCH_HEAD"
