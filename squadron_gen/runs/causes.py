"""Say why a run failed or crashed outside its steps, where its journal cannot."""

import logging
import re

from prefect.client.schemas.filters import LogFilter
from prefect.client.schemas.sorting import LogSort

from squadron_gen.common.editions import OLD_WORKER
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.session.outcome import LOGS_HINT

_PREAMBLE = re.compile(
    r"^Flow run encountered an exception: (UserError: |Changed: |PipelineFailed: )?"
)
# All that a worker says of a process that ended before it could give its run a state.
_EXITED = re.compile(r"(Process|Flow run (process|infrastructure)) exited with")
_NO_RUNTIME = re.compile(
    r"(No module named|cannot import|Unable to load).*squadron_gen"
    r"|require_edition|older than the release"
)
_MOST_LOGS = 5


def cause_of_failure(run: RunHandle) -> str | None:
    """That of the state which the run is in now. None unless it has failed or crashed."""
    state = run.flow_run.state
    if not (state and (state.is_failed() or state.is_crashed())):
        return None
    message = _PREAMBLE.sub("", state.message or "").partition(f"\n{LOGS_HINT}")[0]
    if _EXITED.match(message) and (error := _error_before_flow(run)):
        if _NO_RUNTIME.search(error):
            error += f"\n{OLD_WORKER}"
        return f"The worker could not start the flow: {error}"
    return message or f"it is {state.name}"


def _error_before_flow(run: RunHandle) -> str | None:
    """Prefect logs what a pull step or the flow's import raised, and keeps it nowhere else."""
    states = sorted(run.client.read_flow_run_states(run.id), key=lambda s: s.timestamp)
    if len(states) < 2 or not states[-2].is_pending():
        return None
    scheduled = [state.timestamp for state in states if state.is_scheduled()]
    wanted = {
        "flow_run_id": {"any_": [run.id]},
        "level": {"ge_": logging.ERROR},
        "timestamp": {"after_": max(scheduled, default=states[0].timestamp)},
    }
    logs = run.client.read_logs(
        LogFilter.model_validate(wanted),
        limit=_MOST_LOGS,
        offset=0,
        sort=LogSort.TIMESTAMP_ASC,
    )
    for log in logs:
        if "Traceback (most recent call last)" in log.message:
            return log.message.strip().rpartition("\n")[2]
        if not _EXITED.match(log.message):
            return log.message.strip()
    return None
