"""Send the steps of concurrent branches to a Dask cluster, where one is configured."""

import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from prefect.client.schemas.objects import RunInput
from prefect.context import FlowRunContext
from prefect.futures import PrefectTaskRunFuture
from prefect.utilities.callables import get_call_parameters

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.session import Leaf
from squadron_gen.runtime.step import Step

ADDRESS = "SQUADRON_DASK_ADDRESS"


class Cluster:
    """Made in the flow's thread, whose own steps stay beside the working tree."""

    def __init__(self, stack: ExitStack) -> None:
        self._flow_thread = threading.current_thread()
        context = FlowRunContext.get()
        assert context
        self._local = context.task_runner
        self._runner: Any = None
        if address := os.environ.get(ADDRESS):
            self._runner = _connect(address, stack)

    def submit(
        self,
        task: Leaf,
        step: Step,
        values: Mapping[str, Json],
        upstream: set[RunInput],
    ) -> PrefectTaskRunFuture[Result]:
        runner = self._runner
        if not runner or threading.current_thread() is self._flow_thread:
            runner = self._local
        parameters = get_call_parameters(task.fn, (step,), dict(values))
        future: PrefectTaskRunFuture[Result] = runner.submit(
            task, parameters, dependencies={next(iter(parameters)): upstream}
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
