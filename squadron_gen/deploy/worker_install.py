"""A pull step for a worker that has prefect-client, and squadron-gen without its needs.

Deployments store its name. It may import only what such a worker has.
"""

import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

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
    with tempfile.TemporaryDirectory() as folder:
        constraints, listed = Path(folder, "constraints.txt"), Path(
            folder, "wanted.txt"
        )
        constraints.write_text(f"prefect=={present.version if present else 0}\n")
        # Only in a file does pip fill in a variable, such as a token in an address.
        listed.write_text("\n".join([*wanted, *packages]), encoding="utf-8")
        files = [f"--constraint={constraints}", f"--requirement={listed}"]
        pip = [sys.executable, "-m", "pip", "install", *files]
        done = subprocess.run(pip, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(
            f"pip failed: {done.stderr[-4000:]}\nA package that needs the whole of Prefect"
            " cannot be installed once a run has begun; list it under"
            " deploy.jobVariables.pip_packages"
        )
    return {}
