"""A pull step for a worker that has prefect-client, and squadron-gen without its needs.

Deployments store its name. It may import only what such a worker has.
"""

import subprocess
import sys
import tempfile
from importlib import metadata

from packaging.requirements import Requirement


def install_packages(packages: list[str], extras: list[str]) -> dict[str, str]:
    """Install what squadron-gen needs and `packages`, and leave Prefect as it is."""
    wanted = []
    for needed in map(Requirement, metadata.requires("squadron-gen") or ()):
        asked = ({"extra": extra.strip()} for extra in ["", *extras])
        if needed.name != "prefect" and (
            not needed.marker or any(map(needed.marker.evaluate, asked))
        ):
            needed.marker = None
            wanted.append(str(needed))
    present = next(iter(metadata.distributions(name="prefect")), None)
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        print(
            f"prefect=={present.version if present else 0}",
            file=constraints,
            flush=True,
        )
        pip = [sys.executable, "-m", "pip", "install", "--constraint", constraints.name]
        done = subprocess.run(
            [*pip, *wanted, *packages], capture_output=True, text=True, check=False
        )
    if done.returncode:
        raise RuntimeError(
            f"pip failed: {done.stderr[-4000:]}\nA package that needs the whole of Prefect"
            " cannot be installed once a run has begun; list it under"
            " deploy.jobVariables.pip_packages"
        )
    return {}
