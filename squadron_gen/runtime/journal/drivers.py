"""Let one process at a time drive a run, and mark what a driver left cut off."""

import itertools
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from squadron_gen.common.errors import UserError
from squadron_gen.common.machine import machine_id
from squadron_gen.common.processes import find_process, identify
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import DriverRecord, GateRecord, Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.values import addresses

_LOOK_SECONDS = 2
# Prefect Cloud limits the requests of all of an account's runs together.
_CLOUD_LOOK_SECONDS = 8
_BEAT_SECONDS = 30
LAPSE_SECONDS = 120
# How long a driver that is taken over gets to notice, and to end its commands.
_HANDOVER_SECONDS = 10


class Busy(UserError):
    """Another process is driving the run."""

    def __init__(self, driver: DriverRecord) -> None:
        super().__init__(
            f"process {driver['pid']} on {driver['host']} is driving this run;"
            " wait for it, or take over with --force"
        )


class BeingRemoved(UserError):
    def __init__(self) -> None:
        super().__init__(
            "`squadron gc` has begun to remove this run, so it can no longer be used."
            " If that was stopped, run it again to finish"
        )


def last_driver(journal: Journal) -> DriverRecord | None:
    return max(
        journal.every(Records.DRIVER),
        key=lambda record: record["address"],
        default=None,
    )


def live_driver(journal: Journal) -> DriverRecord | None:
    """The claim of the process that drives the run now, if any does."""
    driver = last_driver(journal)
    if not driver or journal.get(Records.END, driver["address"]):
        return None
    if driver["host"] == socket.gethostname():
        return (
            driver
            if find_process({"pid": driver["pid"], "started": driver["started"]})
            else None
        )
    beats = [
        beat["at"]
        for beat in journal.every(Records.BEAT)
        if beat["driver"] == driver["address"]
    ]
    return driver if time.time() - max([driver["at"], *beats]) < LAPSE_SECONDS else None


def was_cut_off(journal: Journal) -> bool:
    """Whether the last driver that did anything was stopped in the middle of it."""
    for driver in sorted(
        journal.every(Records.DRIVER), key=lambda record: -record["address"]
    ):
        end = journal.get(Records.END, driver["address"])
        if not end or end.get("cut_off") or "status" in end:
            return not end or end.get("status", "cancelled") == "cancelled"
    return False


def look_for_driver(journal: Journal) -> DriverRecord | None:
    """As `live_driver`, from fresh records."""
    driver = last_driver(journal.refresh("driver"))
    if not driver or journal.get(Records.END, driver["address"]):
        return None
    if journal.fetch(Records.END, driver["address"]):
        return None
    is_here = driver["host"] == socket.gethostname()
    # A long pass has many heartbeats, which are read only if nothing else can tell.
    if (live := live_driver(journal)) or is_here:
        return live
    return live_driver(journal.refresh("beat"))


def claim_for_removal(journal: Journal) -> None:
    """The run's last claim. It is never released, and no driver may follow it."""
    if is_claimed_for_removal(journal):
        return
    if rival := live_driver(journal):
        raise Busy(rival)
    last = last_driver(journal)
    number, host = last["address"] + 1 if last else 1, socket.gethostname()
    if not journal.claim(Records.DRIVER, number, host=host, removes=True, **identify()):
        raise Busy(journal.put(Records.DRIVER, number))


def is_claimed_for_removal(journal: Journal) -> bool:
    return any(driver.get("removes") for driver in journal.every(Records.DRIVER))


class DriverClaim:
    """This process's claim on a run."""

    def __init__(self, journal: Journal, *, force: bool = False) -> None:
        if is_claimed_for_removal(journal):
            raise BeingRemoved
        rival, last = live_driver(journal), last_driver(journal)
        if rival and not force:
            raise Busy(rival)
        self.journal, self.number = journal, last["address"] + 1 if last else 1
        self.follows_crash = was_cut_off(journal)
        self.superseded = False
        self._released = threading.Event()
        self._is_cancelled: Callable[[], bool] | None = None
        where = {"host": socket.gethostname(), "machine": machine_id()}
        if not journal.claim(Records.DRIVER, self.number, **where, **identify()):
            raise Busy(journal.put(Records.DRIVER, self.number))
        give_up = time.monotonic() + _HANDOVER_SECONDS
        pause = _HANDOVER_SECONDS / 2 if journal.store.is_rate_limited else 0.5
        while (
            rival
            and time.monotonic() < give_up
            and not journal.fetch(Records.END, rival["address"])
        ):
            time.sleep(pause)

    def watch(self, is_cancelled: Callable[[], bool], stop: threading.Event) -> None:
        """Until the release: show signs of life, and set `stop` when told to."""
        is_watching = self._is_cancelled is not None
        self._stop, self._is_cancelled = stop, is_cancelled
        if not is_watching:
            pause = (
                _CLOUD_LOOK_SECONDS
                if self.journal.store.is_rate_limited
                else _LOOK_SECONDS
            )
            threading.Thread(target=self._watch, args=[pause], daemon=True).start()

    def _watch(self, pause: float) -> None:
        beaten = time.monotonic()
        while not self._released.wait(pause):
            with suppress(PrefectUnavailable), self._until_released():
                self.superseded = bool(
                    self.journal.fetch(Records.DRIVER, self.number + 1)
                )
                if self.superseded or (self._is_cancelled and self._is_cancelled()):
                    self._stop.set()
                if time.monotonic() - beaten >= _BEAT_SECONDS:
                    beaten, address = time.monotonic(), f"!{self.number}-{time.time()}"
                    self.journal.put(Records.BEAT, address, driver=self.number)

    @contextmanager
    def _until_released(self) -> Iterator[None]:
        """The client may be closed under a request that is being tried again."""
        try:
            yield
        except RuntimeError:
            if not self._released.is_set():
                raise

    def stop_watching(self) -> None:
        self._released.set()

    def release(self, **ending: object) -> None:
        """Give up the run, saying how it stands if this driver came to an outcome."""
        self.stop_watching()
        self.journal.put(Records.END, self.number, **ending)


def mark_cut_off(journal: Journal, steps: Iterable[str], driver: int) -> None:
    """`driver` is the number of the pass that follows the crash."""
    if not choices.allows_rerun(journal, driver):
        ask_before_rerun(journal, steps)


def ask_before_rerun(journal: Journal, steps: Iterable[str]) -> None:
    for step in steps:
        marks = (addresses.sub_address(step, str(n)) for n in itertools.count(1))
        free = next(mark for mark in marks if not journal.get(Records.START, mark))
        journal.put(Records.START, free)


def allow_rerun(journal: Journal, by: str | None = None) -> None:
    """Let the next pass repeat what the last one may have left half done."""
    last = last_driver(journal)
    choices.allow_rerun(journal, last["address"] + 1 if last else 1, by)


def unanswered_reruns(journal: Journal) -> list[GateRecord]:
    """The gates that ask whether to repeat a step. Each has the address of its mark."""
    return [
        gate
        for gate in journal.current(Records.GATE).values()
        if journal.get(Records.START, gate["address"])
        and not journal.get(Records.DECISION, gate["address"])
    ]
