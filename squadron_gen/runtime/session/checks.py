"""The checks and reviews that bear on a step, kept true of the present files.

A check runs again only where new work begins: before a gate that has yet to ask, or a
step that has yet to ship. Its record has a sub-address of that step, so a replay need not
meet it. All that a replay takes up is a failure, and which reviews were outdated.
"""

import itertools
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap, as_map, text_at
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents.layout import is_project_document
from squadron_gen.lifecycle.git.file_kinds import is_scratch_file
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.outdating import changed_within
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals.problems import Problem, key_of, subject_of
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import Records, StepRecord, result_from_json
from squadron_gen.runtime.session.announcements import StepLeft
from squadron_gen.runtime.session.outcome import Row
from squadron_gen.runtime.session.outdating import outdating_files
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

if TYPE_CHECKING:
    from squadron_gen.runtime.session.scope import Scope

# One for the edit, one for what a formatter makes of it, and one to see that it holds.
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Check:
    """The latest result of a step with `check: true`."""

    record: StepRecord
    # The same for steps with the same command, folder and environment.
    key: str
    # Its `cwd` is the folder that the command runs in.
    step_env: StepEnvironment
    # Carries it out in this scope's checkout, under this address.
    run_again: Callable[["Scope", str], StepRecord]
    # What tells it from the same step for other items, such as " [es]".
    label: str = ""

    @property
    def has_passed(self) -> bool:
        return _has_passed(self.record)


@dataclass(frozen=True)
class LatestReview:
    record: StepRecord
    review: Review
    step_env: StepEnvironment
    # As open problems name it, so that a later review closes the problem.
    problem_subject: str
    # The snapshot on which it was last listed as outdated, and those that got a yes.
    listed_on: str | None = None
    accepted: tuple[str, ...] = ()

    @property
    def subject(self) -> tuple[str, ...]:
        """The kind of review, its folder, and the files that it judged."""
        kind = subject_of(self.review.template, {})
        return kind, self.step_env.cwd, *self.review.subject

    @property
    def is_of_project_documents(self) -> bool:
        documents = self.review.documents
        return bool(documents) and all(map(is_project_document, documents))


_Entry: TypeAlias = Check | LatestReview


class Checks:
    """Those of one scope. It sees those of the scopes around it, and of no sibling."""

    def __init__(self, scope: "Scope", outer: "Checks | None") -> None:
        self._scope, self._outer = scope, outer
        # By address without counts. None hides an entry of an outer scope.
        self._own: dict[str, _Entry | None] = {}
        # By checkout, so that branches which share one do not repeat a check at once.
        self._locks: dict[str, threading.Lock] = outer._locks if outer else {}
        # In the whole run, the addresses of the reviews that a step has shipped after.
        self._shipped: set[str] = outer._shipped if outer else set()

    def _entries(self) -> dict[str, _Entry]:
        merged = {**(self._outer._entries() if self._outer else {}), **self._own}
        return {name: entry for name, entry in merged.items() if entry}

    def _reviews(self) -> dict[str, LatestReview]:
        entries = self._entries().items()
        return {name: each for name, each in entries if isinstance(each, LatestReview)}

    # Taking note

    def add(self, entry: _Entry) -> None:
        if isinstance(entry, LatestReview):
            self._drop_reviews(lambda earlier: earlier.subject == entry.subject)
        self._own[addresses.without_counts(entry.record["address"])] = entry

    def implementation_begins(self) -> None:
        """It ticks tasks and updates designs, whose reviews have served by then."""
        self._drop_reviews(lambda review: review.is_of_project_documents)

    def step_ships(self) -> None:
        self._shipped.update(r.record["address"] for r in self._reviews().values())

    def _drop_reviews(self, is_over: Callable[[LatestReview], bool]) -> None:
        for name, review in self._reviews().items():
            if is_over(review):
                self._own[name] = None
                self._scope.problems.close([key_of("outdated", name)])

    def join(self, inner: "Checks") -> None:
        """Take over those of a scope whose work is now in this one's files."""
        self._own |= inner._own

    def follow(self, item: "Checks") -> None:
        """Take over what an item has settled about the entries of this scope."""
        known = self._entries()
        self._own |= {name: each for name, each in item._own.items() if name in known}

    # Reading

    @property
    def failed(self) -> list[str]:
        """The ids of the checks in this scope, at any depth, that did not pass."""
        checks = (each for each in self._own.values() if isinstance(each, Check))
        return [each.record["id"] for each in checks if not each.has_passed]

    def verdicts(self) -> list[JsonMap]:
        """What a gate shows. Call `update` first."""
        open_keys = {problem.key for problem in self._scope.problems.all}
        found: list[JsonMap] = []
        for name, entry in self._entries().items():
            if isinstance(entry, Check):
                kind, verdict = "check", "passed" if entry.has_passed else "failed"
                was_accepted = False
            else:
                kind, verdict = "review", entry.review.verdict.value
                was_accepted = bool(entry.accepted)
            is_outdated = was_accepted or key_of("outdated", name) in open_keys
            shown = {"step": name, "kind": kind, "verdict": verdict}
            found.append({**shown, "outdated": is_outdated})
        return found

    # Before a gate asks, or a step ships

    def update(self, address: str, *, is_new: bool) -> None:
        """Call in every pass that comes to such a step. Raises StepFailed.

        If the step `is_new`, outdated checks run again, and outdated reviews become
        open problems. Otherwise what came of that the last time is replayed.
        """
        unsettled = self.run_outdated(address, is_new=is_new)
        journal = self._scope.session.journal
        outdated = choices.outdated_before(journal, address)
        self._note_accepted()
        if is_new and self._takes_snapshots():
            found = unsettled | self._outdated_reviews()
            is_as_before = (
                not (found or self._open()) if outdated is None else found == outdated
            )
            if not is_as_before:
                outdated = choices.record_outdated(journal, address, found)
        if outdated is not None:
            self._list(outdated)

    def _takes_snapshots(self) -> bool:
        changes = self._scope.session.changes
        return any(changes.start(self._here(each)) for each in self._entries().values())

    def run_outdated(self, address: str, *, is_new: bool) -> JsonMap:
        """Returns the checks that stay outdated, since the files keep changing."""
        session = self._scope.session
        for record in self._runs_before(address):
            self._require_pass(record)
        entries = self._entries().values() if is_new else ()
        passed = (e for e in entries if isinstance(e, Check) and e.has_passed)
        by_checkout = defaultdict[str, dict[str, Check]](dict)
        for check in passed:
            if checkout := session.changes.checkout(self._here(check)):
                by_checkout[checkout.name][check.key] = check
        unsettled: JsonMap = {}
        for name, checks in by_checkout.items():
            with self._locks.setdefault(name, threading.Lock()):
                unsettled |= self._settle(list(checks.values()), name, address)
        return unsettled

    def _settle(self, checks: list[Check], checkout: str, address: str) -> JsonMap:
        """One may rewrite files, and so outdate those before it."""
        changes, step_env = self._scope.session.changes, self._here(checks[0])
        for _ in range(_MOST_ROUNDS):
            now = first = changes.snapshot(step_env)
            for check in checks:
                if cause := now and self._why_outdated(check, checkout, now):
                    self._run_again(check, address, cause)
                    now = changes.snapshot(step_env)
            if now == first:
                return {}
        return {
            addresses.without_counts(check.record["address"]): {
                "message": f'the check "{check.record["id"]}" is outdated: {cause}'
            }
            for check in checks
            if (cause := now and self._why_outdated(check, checkout, now))
        }

    def _why_outdated(self, check: Check, checkout: str, now: str) -> str | None:
        session = self._scope.session
        later = (
            record
            for record in reversed(session.journal.every(Records.STEP))
            if "check" in record
            and (record["check"]["key"], record["root"]) == (check.key, checkout)
        )
        last = next(later, check.record)
        if not _has_passed(last):
            return "it failed the last time"
        tree = last.get("tree")
        change = session.changes.between(self._here(check), tree, now) if tree else None
        if change is None:
            return "the files that it passed on are not known"
        files = outdating_files(change, session.journal)
        return session.changes.masked(_have_changed(files)) if files else None

    def _run_again(self, check: Check, before: str, cause: str) -> None:
        scope, session = self._scope, self._scope.session
        scope.admit(before)
        address = _address_of_run(before, len(list(self._runs_before(before))) + 1)
        message = f'"{check.record["id"]}"{check.label} runs again, since {cause}'
        session.mode.reporter.note(logging.INFO, message)
        session.rows[address] = Row(check.record["id"], check.record["type"], Result())
        self._require_pass(check.run_again(scope, address))

    def _require_pass(self, record: StepRecord) -> None:
        """As with a no, no `onError` or `retry` leads the run past a failure."""
        address, session = record["address"], self._scope.session
        result = replace(result_from_json(record["result"]), address=address)
        session.rows[address] = Row(record["id"], record["type"], result)
        session.announce(StepLeft(address, result))
        if not result.completed:
            error = (
                f'"{record["id"]}" passed earlier, but fails on the files as they are'
                f" now: {result.error}"
            )
            raise StepFailed(Result(FAILED, error=error, is_rejection=True), [address])

    def _runs_before(self, address: str) -> Iterator[StepRecord]:
        journal = self._scope.session.journal
        for number in itertools.count(1):
            record = journal.get(Records.STEP, _address_of_run(address, number))
            if not record:
                return
            yield record

    def _here(self, entry: _Entry) -> StepEnvironment:
        return replace(entry.step_env, moves=self._scope.step_env.moves)

    def _by_subject(self) -> Iterator[tuple[str, list[LatestReview]]]:
        """With the last one's name. Items and branches each review a part of one subject."""
        by_subject = defaultdict[tuple[str, ...], dict[str, LatestReview]](dict)
        for name, review in self._reviews().items():
            if "tree" in review.record and review.review.subject:
                by_subject[review.subject][name] = review
        for reviews in by_subject.values():
            yield list(reviews)[-1], list(reviews.values())

    def _outdated_reviews(self) -> JsonMap:
        found: JsonMap = {}
        for name, reviews in self._by_subject():
            now = self._scope.session.changes.snapshot(self._here(reviews[-1]))
            if now and (unseen := self._unseen(reviews, now)) != set():
                found[name] = self._outdated_review(name, unseen, now)
        return found

    def _outdated_review(self, name: str, unseen: set[str] | None, now: str) -> JsonMap:
        cause = "the files that it saw are not known"
        if unseen:
            cause = self._scope.session.changes.masked(_have_changed(sorted(unseen)))
        return {"message": f'the review "{name}" is outdated: {cause}', "tree": now}

    def steps_end(self) -> None:
        """Call once the run's own steps have completed.

        A run must not report a pass for files that it went on to change. Any other
        verdict asks for changes, and what has shipped was looked at before it did.
        """
        passes = {
            name: reviews
            for name, reviews in self._by_subject()
            if (last := reviews[-1]).review.verdict is Verdict.PASS
            and not last.is_of_project_documents
            and last.record["address"] not in self._shipped
        }
        if not passes:
            return
        # By the work so far, so that an edit after the run's end changes nothing.
        journal, end = (
            self._scope.session.journal,
            f"end-{self._scope.prior_work.digest}",
        )
        outdated = choices.outdated_before(journal, end)
        if outdated is None and self._takes_snapshots():
            found = {n: o for n, r in passes.items() if (o := self._overturned(n, r))}
            outdated = choices.record_outdated(journal, end, dict(found))
        for name, reviews in passes.items():
            if message := text_at(as_map(outdated).get(name), "message"):
                step = reviews[-1].record["id"]
                self._scope.problems.add(Problem("outdated", step, name, message))

    def _overturned(self, name: str, reviews: list[LatestReview]) -> JsonMap | None:
        """Only by the files that they read, since later steps may well write a report."""
        session, step_env = self._scope.session, self._here(reviews[-1])
        state, then = session.checkout.for_record(), reviews[-1].record
        checkout = session.changes.checkout(step_env)
        # After a switch of branches, the files that it passed are still on theirs.
        if not checkout or state.get("checkout") != then.get("checkout"):
            return None
        folder = step_env.folder().resolve()
        read = {
            os.path.relpath(folder / path, checkout.root)
            for each in reviews
            for path in each.review.documents
        }
        now = session.changes.snapshot(step_env)
        if now and (unseen := read.intersection(self._unseen(reviews, now) or ())):
            return self._outdated_review(name, unseen, now)
        return None

    def _unseen(self, reviews: list[LatestReview], now: str) -> set[str] | None:
        """The subject's files that none has seen as they are. None if git cannot tell."""
        changes, step_env = self._scope.session.changes, self._here(reviews[-1])
        checkout = changes.checkout(step_env)
        assert checkout and checkout.start
        trees = [t for each in reviews for t in (each.record["tree"], *each.accepted)]
        if all(each.record["root"] != checkout.name for each in reviews):
            # A worktree lacks the edits that the user had made before the run.
            trees.append(checkout.start.tree)
        unseen: set[str] | None = None
        for tree in reversed(trees):
            if (paths := self._subject_changed(reviews[-1], tree, now)) is None:
                continue
            unseen = paths if unseen is None else unseen & paths
            if not unseen:
                break
        return unseen

    def _subject_changed(
        self, latest: LatestReview, old: str, new: str
    ) -> set[str] | None:
        """None if git no longer has the old tree."""
        step_env = self._here(latest)
        change = self._scope.session.changes.between(step_env, old, new)
        if not change:
            return None if change is None else set()
        workspace = Workspace(step_env.folder(), git.without_locations(os.environ))
        try:
            paths = changed_within(workspace, latest.review.subject, old, new)
        except UserError:
            return None
        return {p for p in change.differences.keys() & paths if not is_scratch_file(p)}

    def _open(self) -> list[str]:
        return [p.key for p in self._scope.problems.all if p.kind == "outdated"]

    def _note_accepted(self) -> None:
        """Only a yes closes such a problem while its review stands."""
        still_open = self._open()
        for name, review in self._reviews().items():
            if review.listed_on and key_of("outdated", name) not in still_open:
                accepted = (*review.accepted, review.listed_on)
                self._own[name] = replace(review, listed_on=None, accepted=accepted)

    def _list(self, outdated: Mapping[str, Json]) -> None:
        problems = self._scope.problems
        for name, entry in self._entries().items():
            problems.close([key_of("outdated", name)])
            about, subject = as_map(outdated.get(name)), ""
            if isinstance(entry, LatestReview) and (about or entry.listed_on):
                tree, subject = text_at(about, "tree"), entry.problem_subject
                self._own[name] = replace(entry, listed_on=tree or None)
            if about:
                step, message = entry.record["id"], text_at(about, "message")
                problems.add(Problem("outdated", step, name, message, subject))


def _address_of_run(before: str, number: int) -> str:
    return addresses.sub_address(before, f"check-{number}")


def _has_passed(record: StepRecord) -> bool:
    return record["result"].get("status") == COMPLETED


def _have_changed(files: list[str]) -> str:
    return f"{short_list(files)} {'have' if files[1:] else 'has'} changed"
