"""Where settings and local state are kept."""

import os
from pathlib import Path


def config_dir() -> Path:
    """The user's settings. Squadron keeps them here on every platform."""
    return Path.home() / ".config" / "squadron"


def state_dir() -> Path:
    """The folder for local state, created for its owner alone."""
    # Imported here, since `validate` has no use for it.
    import platformdirs

    chosen = os.environ.get("SQUADRON_STATE_DIR")
    folder = Path(chosen or platformdirs.user_state_dir("squadron-gen"))
    folder = folder.expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def folders_above(folder: Path) -> list[Path]:
    """Its parents up to its repository's root, nearest first. Outside one, none."""
    chain = [folder := folder.absolute(), *folder.parents]
    roots = (n for n, each in enumerate(chain) if os.path.exists(each / ".git"))
    return chain[1 : next(roots, 0) + 1]


def root_of(folder: Path) -> Path | None:
    """The top of the checkout that holds the folder, found without starting git."""
    real = Path(os.path.realpath(folder))
    around = (real, *real.parents) if os.path.isdir(real) else ()
    return next((each for each in around if os.path.exists(each / ".git")), None)
