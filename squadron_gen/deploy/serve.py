"""Serve a pipeline from this process, as a deployment that needs no work pool."""

import asyncio
import hashlib
import json
import os
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.schedules import Schedule
from pydantic import ValidationError

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.deploy.entries import describe, own_variables
from squadron_gen.deploy.required_files import files_read
from squadron_gen.project.programs import Program
from squadron_gen.runtime.hosting.worker.pinning import FILES, SOURCE


class PipelineServer:
    """Runs work in this folder. The module is kept outside it."""

    def __init__(self, program: Program) -> None:
        text, source = program.module.text, program.pipeline.path.absolute()
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        module = state_dir() / "served" / f"flow_{digest}.py"
        write_file(module, text)
        os.environ[SOURCE] = str(source)
        os.environ[FILES] = json.dumps(files_read(program))
        os.environ |= own_variables(program)
        function = program.module.functions[program.pipeline].name
        # Prefect checks these keywords itself.
        described: dict[str, Any] = describe(program)
        try:
            schedules = [_schedule(**each) for each in described.pop("schedules", ())]
            deployment = RunnerDeployment.from_entrypoint(
                f"{module}:{function}",
                schedules=schedules,
                **described,
            )
        except (ValidationError, ValueError) as error:
            raise UserError(f"Prefect refuses the deploy block: {error}") from None
        self._runner = Runner()
        self._runner.add_deployment(deployment)

    def serve(self) -> None:
        """Until Ctrl-C, which pauses the deployment's schedules."""
        with suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(self._runner.start())


def _schedule(interval: float | None = None, **rest: Any) -> Schedule:
    if not interval:
        return Schedule(**rest)
    anchor = datetime.fromisoformat(rest.pop("anchor_date"))
    return Schedule(interval=timedelta(seconds=interval), anchor_date=anchor, **rest)
