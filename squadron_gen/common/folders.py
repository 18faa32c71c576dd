"""Where settings and local state are kept."""

import os
from pathlib import Path


def config_dir() -> Path:
    """The user's settings. Squadron keeps them here on every platform."""
    return Path.home() / ".config" / "squadron"


def state_path() -> Path:
    """Where the folder for local state is, or would be."""
    # Imported here, since `validate` has no use for it.
    import platformdirs

    chosen = os.environ.get("SQUADRON_STATE_DIR")
    folder = Path(chosen or platformdirs.user_state_dir("squadron-gen"))
    return folder.expanduser().absolute()


def state_dir() -> Path:
    """The folder for local state, created for its owner alone."""
    (folder := state_path()).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def folders_above(folder: Path) -> list[Path]:
    """Its parents up to its repository's root, nearest first. Outside one, none."""
    chain = [folder := folder.absolute(), *folder.parents]
    roots = (n for n, each in enumerate(chain) if os.path.exists(each / ".git"))
    return chain[1 : next(roots, 0) + 1]


def root_of(folder: Path) -> Path | None:
    """The top of the checkout that holds the folder, found without starting git."""
    real = os.path.realpath(folder)
    top = nearest_checkout(real) if os.path.isdir(real) else None
    return Path(top) if top else None


def nearest_checkout(folder: str) -> str | None:
    """In text, since every step asks several times and a `Path` is slow to make."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if (parent := os.path.dirname(folder)) == folder:
            return None
        folder = parent
    return folder
