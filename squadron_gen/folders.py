"""Where settings and local state are kept."""

import os
from pathlib import Path

import platformdirs


def config_dir() -> Path:
    """The user's settings. Squadron keeps them here on every platform."""
    return Path.home() / ".config" / "squadron"


def state_dir() -> Path:
    """The folder for local state, created for its owner alone."""
    chosen = os.environ.get("SQUADRON_STATE_DIR")
    folder = Path(chosen or platformdirs.user_state_dir("squadron-gen"))
    folder = folder.expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
