"""Make and check SSH signatures, through `ssh-keygen -Y` where there is one."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from squadron_gen.common.errors import UserError

# Keeps a signature that was made for git, or anything else, from counting here.
NAMESPACE = "squadron"
_FINGERPRINT = re.compile(rb"key (\S+)\s*\Z")


def sign(key: Path, message: str) -> str:
    """`key` is a private key, or the public half of one that an SSH agent holds."""
    done = _keygen("sign", message, "-f", str(key.absolute()))
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"cannot sign with {key}: {cause}")
    return done.stdout.decode()


def verify(signers: str, name: str, message: str, signature: str) -> str | None:
    """The key's fingerprint, if `signers` lets the key that signed speak for `name`."""
    if not name.isprintable():
        return None
    if not shutil.which("ssh-keygen"):
        # Imported here, since it loads a large library.
        from squadron_gen.runtime.approvals import sshsig_checks

        return sshsig_checks.verify(signers, name, message, signature, NAMESPACE)
    with tempfile.TemporaryDirectory() as scratch:
        allowed, given = Path(scratch, "signers"), Path(scratch, "signature")
        allowed.write_text(signers, encoding="utf-8")
        given.write_text(signature, encoding="utf-8", errors="replace")
        options = ("-f", str(allowed), "-I", name, "-s", str(given))
        done = _keygen("verify", message, *options)
    found = _FINGERPRINT.search(done.stdout) if done.returncode == 0 else None
    return found[1].decode() if found else None


def _keygen(
    action: str, message: str, *options: str
) -> subprocess.CompletedProcess[bytes]:
    # Not `run_process`: a passphrase is asked for on this process's terminal.
    argv = ["ssh-keygen", "-Y", action, "-n", NAMESPACE, *options]
    try:
        return subprocess.run(
            argv, input=message.encode(), capture_output=True, check=False
        )
    except FileNotFoundError:
        raise UserError(
            "signing needs ssh-keygen; install OpenSSH 8.1 or later"
        ) from None
