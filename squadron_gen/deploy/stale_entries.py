"""A build step that keeps a plain `prefect deploy` from registering older code.

An entry of prefect.yaml names the commit that workers clone, and only `squadron deploy`
moves it. Entries store this module's name.
"""

import hashlib
import os
from pathlib import Path

import yaml

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import JsonMap, maps_at
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

STEP = "squadron_gen.deploy.stale_entries.refuse_changed_code"
_FILE = "prefect.yaml"


def committed_files() -> str:
    """A hash of HEAD's files, but for prefect.yaml, which is committed after a deploy."""
    rows = git.paths(
        Workspace(Path.cwd(), os.environ), "ls-tree", "-r", "--full-tree", "HEAD"
    )
    kept = (row for row in rows if not row.endswith((f"\t{_FILE}", f"/{_FILE}")))
    return hashlib.sha256(git.listing(kept)).hexdigest()[:16]


async def refuse_changed_code(files: str, shared_steps: bool = True) -> JsonMap:
    """`files` is what `committed_files` gave when the entry was written.

    An entry's `build` replaces the file's. With `shared_steps`, those are run from here.
    """
    from prefect.deployments.steps.core import run_steps

    if committed_files() != files:
        raise UserError(
            f"this entry of {_FILE} has workers clone another commit than the one that"
            " is checked out; run `squadron deploy` to deploy this one"
        )
    shared = maps_at(yaml.safe_load(Path(_FILE).read_bytes()), "build")
    outputs: JsonMap = await run_steps(shared) if shared and shared_steps else {}
    return outputs
