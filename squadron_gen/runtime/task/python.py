"""Call a function of the project in a child process."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from squadron_gen.common import limits
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.processes import unnamed_file
from squadron_gen.common.values import Json, as_map, compact_json, parse_json, plain
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.shell import end_of, printed, run_logged, sandboxed
from squadron_gen.runtime.values.result import FAILED, Result
from squadron_gen.runtime.values.sandboxing import Sandboxing

_CHILD = Path(__file__).with_name("python_child.py")
# Without this folder on the path, with no bytecode left in the project, and unbuffered.
_FLAGS = ("-P", "-B", "-u")


@dataclass(frozen=True)
class PythonCall:
    kind: ClassVar[ActionKind] = ActionKind.PYTHON

    call: str
    args: Mapping[str, Json]
    cwd: str | None
    env: Mapping[str, str]
    timeout: float
    sandbox: Sandboxing | None = None

    def fingerprint_data(self) -> Json:
        more = self.sandbox.fingerprint_items() if self.sandbox else []
        return [self.kind, self.call, dict(self.args), self.cwd, self.env, *more]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        given = (f"{k}={compact_json(v)}" for k, v in plain(dict(self.args)).items())
        shown: dict[str, Json] = {"command": f"{self.call}({', '.join(given)})"}
        return shown | (self.sandbox.settings() if self.sandbox else {})

    def perform(self, context: TaskContext) -> Result:
        seconds, root = context.seconds_left(self.timeout), context.step_env.folder(".")
        given = plain(dict(self.args))
        if box := sandboxed(context, self.sandbox, self.cwd, self.env):
            given = box.without_secrets(given)
        args = json.dumps(given)
        context.running(self.call, {}, compact_json(self.args) if self.args else "")
        with unnamed_file("") as file:
            words = str(_CHILD), str(root.absolute()), self.call, str(file.fileno())
            argv = [sys.executable, *_FLAGS, *words]
            ended = run_logged(
                argv, context, self.cwd, self.env, seconds, args, file, box
            )
            file.seek(0)
            answer = file.read(limits.OUTPUT_BYTES + 1)
        result = printed(ended.stdout, ended.stderr.strip(), ended.margins)
        cause = end_of(context.mask(str(result.stderr or result.stdout)))
        # Once it has answered, only what it left running can have used the time up.
        if ended.exit_code is None and not answer.endswith(b"}"):
            error = f"timed out after {round(seconds, 1):g} s (timeout)"
        elif len(answer) > limits.OUTPUT_BYTES:
            most = limits.OUTPUT_BYTES // limits.MIB
            error, cause = f"returned more than the limit of {most} MiB", ""
        elif not answer:
            error = f"ended its process (exit {ended.exit_code}) without returning"
        elif "value" in (outcome := self._read(answer)):
            if "warning" in outcome:
                context.warn(str(outcome["warning"]))
            return replace(result, output=outcome["value"])
        else:
            error, cause = str(outcome["error"]), ""
        error = f"{self.call} {error}" + (f": {cause}" if cause else "")
        return replace(
            result, status=FAILED, exit_code=ended.exit_code or 1, error=error
        )

    def _read(self, answer: bytes) -> Mapping[str, Json]:
        try:
            return as_map(parse_json(answer.decode()))
        except ValueError as error:
            raise UserError(
                f"what {self.call} returned cannot be kept: {error}"
            ) from None
