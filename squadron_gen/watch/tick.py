"""One look at what has happened on the forge, for one deployment."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.responses import DeploymentResponse

from squadron_gen.forge.rest import Unavailable
from squadron_gen.forge.settings import Location
from squadron_gen.runtime.hosting.worker.triggered import cause_of
from squadron_gen.runtime.hosting.worker.wakeups import wake
from squadron_gen.watch import closing, waking
from squadron_gen.watch.flow_runs import live_runs
from squadron_gen.watch.items import Items
from squadron_gen.watch.place import Place, write_place
from squadron_gen.watch.run_notes import RunNote, read_note, store_note, stored_note
from squadron_gen.watch.starting import Starter
from squadron_gen.watch.targets import Target

# No list shows the results of checks, so each of these runs takes requests of its own.
_MOST_RUNS_AT_CHECKS = 20


class Watched(NamedTuple):
    target: Target
    deployment: DeploymentResponse
    location: Location
    place: Place
    # Whether no place was stored, so that anything may have been missed.
    is_first: bool


class Output(NamedTuple):
    say: Callable[[str], None]
    # Is given what has failed, and why.
    fail: Callable[[str, Exception], None]


class Tick:
    def __init__(
        self, client: SyncPrefectClient, watched: Watched, items: Items, output: Output
    ) -> None:
        self._client, self._watched, self._items = client, watched, items
        self._output, place = output, watched.place
        self._changed = [each.number for each in items.listed if place.is_news(each)]
        # Read after the forge's list, so a run that pauses in between is seen as new.
        self._runs = live_runs(client, watched.deployment.id)
        self._due = {*self._changed, *place.failed}
        self._failed: dict[int, int] = {}
        self._deferred: dict[int, int] = {}

    def carry_out(self) -> None:
        watched, items = self._watched, self._items
        at_checks = [run.id for run in self._runs if _awaits_checks(run)]
        turn = random.sample(at_checks, min(len(at_checks), _MOST_RUNS_AT_CHECKS))
        for run in self._runs:
            self._attend(run, reads_checks=run.id in turn)
        self._start_runs()
        place = watched.place.after(items.listed, items.unsettled(), items.now)
        place.failed, place.deferred = self._failed, self._deferred
        if watched.is_first or place != watched.place:
            deployment = watched.deployment.id
            write_place(self._client, deployment, place, is_first=watched.is_first)

    def _say(self, text: str) -> None:
        self._output.say(f"{self._watched.target.name}: {text}")

    def _since(self, number: int) -> int:
        """The time from which its events count."""
        place = self._watched.place
        return min(e.get(number, place.since) for e in (place.failed, place.deferred))

    def _try_again(self, numbers: Iterable[int]) -> None:
        self._failed |= {number: self._since(number) for number in numbers}

    @contextmanager
    def _apart(self, what: str, numbers: set[int]) -> Iterator[None]:
        """A failure here stops nothing else, and the next tick tries `numbers` again."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Unavailable) and error.until:
                raise
            self._try_again(numbers)
            self._output.fail(f"{self._watched.target.name}: {what}", error)

    def _start_runs(self) -> None:
        target, deployment, _, place, _ = self._watched
        starter = Starter(
            self._client, deployment, target.parameter, self._runs, self._say
        )
        for number in dict.fromkeys([*place.deferred, *place.failed, *self._changed]):
            since = self._since(number)
            with self._apart(f"#{number}", {number}):
                must_wait = number not in self._due and starter.live_run(number)
                item = None if must_wait else self._items.get(number)
                if must_wait or (item and not starter.start(item, since)):
                    self._deferred[number] = since

    def _attend(self, run: FlowRun, *, reads_checks: bool) -> None:
        """Cancel it, wake it, or leave it."""
        is_paused, note = run.state_type == StateType.PAUSED, stored_note(run)
        numbers = note.numbers
        with self._apart(f"run {run.id}", numbers):
            if cause := cause_of(run):
                numbers.add(cause.trigger.number)
            is_new_pause = is_paused and not note.is_current(run)
            if not (is_paused or (cause and self._may_have_closings())):
                return
            if not note.is_current(run):
                note = read_note(self._client, run, self._watched.location)
            numbers.update(note.numbers)
            # What happened while the run was at work, or nobody watched, is in no list.
            looks_at_all = is_new_pause or self._watched.is_first
            due = numbers if looks_at_all else numbers & self._due
            if cause and (
                closed := closing.closed_on_run(self._items, due, note.pulls)
            ):
                self._say(f"cancelling run {run.id}, since #{closed.number} is closed")
                if not closing.begin_cancel(self._client, run):
                    self._try_again([closed.number])
            elif is_paused:
                news = self._news(note, due, reads_checks or is_new_pause)
                self._wake_for(run, note, list(dict.fromkeys(news)))

    def _may_have_closings(self) -> bool:
        closed = (each.number for each in self._items.listed if not each.is_open)
        is_unsure = self._watched.is_first or self._watched.place.failed
        return bool(is_unsure or self._due.intersection(closed))

    def _news(self, note: RunNote, due: set[int], reads_checks: bool) -> Iterator[str]:
        for wait in note.waits:
            if wait.awaits == "checks":
                yield from (
                    waking.news_of_checks(self._items, wait) if reads_checks else ()
                )
            elif wait.number in due and (item := self._items.get(wait.number)):
                yield from waking.news_at_gate(item, wait)

    def _wake_for(self, run: FlowRun, note: RunNote, news: list[str]) -> None:
        if untold := [each for each in news if each not in note.told]:
            # If something else has woken it, the next pause gets a look of its own.
            if not wake(self._client, run.id):
                return
            self._say(f"woke run {run.id}, since {' and '.join(untold)}")
            note.told = waking.remembered(note.told, news)
        store_note(self._client, run, note)


def _awaits_checks(run: FlowRun) -> bool:
    note = stored_note(run)
    return note.is_current(run) and any(w.awaits == "checks" for w in note.waits)
