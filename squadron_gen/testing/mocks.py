"""Turn a mock, or the lack of one, into a step's result; and a result into its mock."""

from collections.abc import Mapping

from squadron_gen.compiler.model import Gate, Step, is_leaf
from squadron_gen.runtime.result import COMPLETED, FAILED, Result
from squadron_gen.syntax.document import Item
from squadron_gen.values import ABSENT, Json, as_text, plain

GATES = "gates"


def groups_of(step: Step) -> set[str]:
    """Where in a test the mocks of this step stand."""
    if isinstance(step.action, Gate):
        return {GATES}
    return {step.kind} if is_leaf(step) else set()


def unmocked(kind: str, given: Mapping[str, str]) -> Result:
    if kind == "run":
        return Result(COMPLETED, {**given, "sandbox": True}, exit_code=0)
    return Result(COMPLETED, {"mocked": True})


def mocked(kind: str, mock: Item) -> Result:
    output = mock["output"].data() if "output" in mock.entries() else ABSENT
    status, code = mock["status"].text, mock["exitCode"].data(0)
    failed = status in ("failed", "error") or not status and (code or mock["error"])
    if kind != "run":
        if failed:
            return Result(FAILED, error=mock["error"].text or "The agent failed")
        return Result(COMPLETED, {"mocked": True} if output is ABSENT else output)
    stdout = mock["stdout"].text if mock["stdout"] else as_text(output)
    stderr = mock["stderr"].text
    if not failed:
        return Result(COMPLETED, output, stdout, stderr, code)
    error = mock["error"].text or f"Command failed (exit {code or 1}): {stderr}"
    return Result(FAILED, ABSENT, stdout, stderr, code or 1, error)


def mock_of(kind: str, result: Result) -> Json:
    """The mock that gives this result."""
    failed = result.status == FAILED
    mock = {"status": FAILED, "error": result.error} if failed else {}
    if kind != "run":
        return plain({"output": result.output, **mock})
    is_implied = result.stdout == as_text(result.output)
    streams = {
        "stdout": ABSENT if is_implied else result.stdout,
        "stderr": result.stderr or ABSENT,
        "exitCode": result.exit_code or ABSENT,
    }
    return plain({"output": result.output, **streams, **mock})
