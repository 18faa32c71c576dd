"""Tell who is at the command line, where they have not said."""

import getpass
import os
import subprocess
from contextlib import suppress


def user_identity() -> str:
    """Git's name or address for the user, or else the system's. Nothing proves it."""
    for key in ("user.name", "user.email"):
        with suppress(OSError):
            done = subprocess.run(
                ["git", "config", "--get", key],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
            if value := done.stdout.decode(errors="replace").strip():
                return value
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no entry in the password file.
        return f"uid {os.getuid()}"
