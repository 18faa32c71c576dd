"""Send the steps of concurrent branches to a Dask cluster, where one is configured."""

import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from prefect.futures import PrefectFuture

from squadron_gen.errors import UserError
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.session import Leaf
from squadron_gen.runtime.step import Step
from squadron_gen.values import Json

ADDRESS = "SQUADRON_DASK_ADDRESS"


class Cluster:
    """Made in the flow's thread, whose own steps stay beside the working tree."""

    def __init__(self, stack: ExitStack) -> None:
        self._flow_thread = threading.current_thread()
        self._runner: Any = None
        if address := os.environ.get(ADDRESS):
            self._runner = _connect(address, stack)

    def submit(
        self, task: Leaf, step: Step, values: Mapping[str, Json]
    ) -> PrefectFuture[Result]:
        if not self._runner or threading.current_thread() is self._flow_thread:
            return task.submit(step, **values)
        first = task.fn.__code__.co_varnames[0]
        future: PrefectFuture[Result] = self._runner.submit(
            task, {first: step, **values}
        )
        return future


def _connect(address: str, stack: ExitStack) -> Any:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise UserError(
            f'{ADDRESS} is set, which needs the "dask" extra: pip install prefect-dask'
        ) from None
    runner = stack.enter_context(DaskTaskRunner(address=address))
    try:
        # Now, since branches that raced to connect would each make a client.
        _ = runner.client
    except (OSError, ValueError) as error:
        raise UserError(f"cannot use the Dask cluster at {address}: {error}") from None
    return runner
