"""Take a flow through Prefect's engine once, and stay in charge of stopping it."""

import contextvars
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import Abort, Pause
from prefect.flow_engine import run_flow

from squadron_gen.common.errors import UserError
from squadron_gen.runs.runnables import Runnable
from squadron_gen.runtime.hosting.host import PrefectHost
from squadron_gen.runtime.session.outcome import Outcome, PipelineFailed
from squadron_gen.runtime.values.gate import Gate

_FLOW_THREAD = "squadron flow"
# After a stop: how long the engine gets to wind down once the flow's body has ended.
_WIND_DOWN_SECONDS = 3


def run_once(
    host: PrefectHost,
    runnable: Runnable,
    flow_run: FlowRun,
    keep_up: Callable[[], object],
    attend: Callable[[Sequence[Gate]], None],
) -> Outcome:
    """The flow has a thread of its own, so that a signal only ever asks it to stop.

    `attend` is called often, with the gates that wait beside working branches.
    """
    session = host.session
    errors: list[BaseException] = []

    def work() -> None:
        try:
            with session.active(), suppress(Pause, Abort, PipelineFailed):
                run_flow(runnable.flow, flow_run, dict(runnable.parameters))
        except BaseException as error:  # noqa: BLE001 (raised again in the caller)
            errors.append(error)

    context = contextvars.copy_context()
    thread = threading.Thread(
        target=context.run, args=[work], name=_FLOW_THREAD, daemon=True
    )
    with _stopping_on_signals(session.link.stop):
        thread.start()
        checked = time.monotonic()
        while thread.is_alive():
            stopped = session.link.stop.is_set() and host.concluded.is_set()
            thread.join(_WIND_DOWN_SECONDS if stopped else 0.2)
            if stopped:
                break
            attend(session.scheduler.waiting)
            if time.monotonic() - checked > 1:
                keep_up()
                checked = time.monotonic()
    if error := session.error or next(iter(errors), None):
        raise error
    if not session.outcome:
        raise UserError(
            f"Prefect would not start the flow run: it is {flow_run.state_name}"
        )
    return session.outcome


def is_stuck() -> bool:
    """Whether a flow that was stopped has yet to wind down."""
    return any(thread.name == _FLOW_THREAD for thread in threading.enumerate())


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    # One that is ignored, as under nohup, stays so.
    before = {n: h for n in numbers if (h := signal.getsignal(n)) != signal.SIG_IGN}

    def handle(number: int, frame: object) -> None:
        stop.set()
        # A second one ends the process at once, and its commands with it.
        signal.signal(number, signal.SIG_DFL)

    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
