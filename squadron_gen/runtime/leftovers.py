"""See that a step which was cut off is not still running when it starts again."""

from functools import partial

from squadron_gen.common import descendants
from squadron_gen.common.errors import UserError
from squadron_gen.runtime.fingerprints import fingerprint


def process_mark(run_id: str, address: str) -> str:
    return fingerprint([run_id, address])[:16]


def end_leftovers(run_id: str, address: str) -> bool:
    """Whether there were any on this machine. Raises if one cannot be ended."""
    search = partial(descendants.find, process_mark(run_id, address))
    if not search():
        return False
    if survivors := descendants.kill(search):
        ids = ", ".join(str(process.pid) for process in survivors)
        raise UserError(
            f'"{address}" is still running from before, and cannot be ended from here.'
            f" End process {ids}, and resume"
        )
    return True
