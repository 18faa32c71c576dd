"""Check an SSH signature on a machine with no OpenSSH, such as Prefect's own images."""

import re
from contextlib import suppress

import sshsig
from sshsig.allowed_signers import AllowedSigner

from squadron_gen.common.errors import UserError

_KEY_TYPES = ("ssh-ed25519", "ssh-rsa")


def verify(
    signers: str, name: str, message: str, signature: str, namespace: str
) -> str | None:
    """As `signatures.verify`. Raises UserError where only ssh-keygen could tell."""
    keys, unchecked = [], []
    for line in filter(str.strip, signers.splitlines()):
        # ssh-keygen passes over a line that it cannot read, too.
        with suppress(ValueError):
            entry = AllowedSigner.parse(line.strip())
            options = dict(entry.options or {})
            spaces = options.pop("namespaces", "*")
            if not (_matches(name, entry.principals) and _matches(namespace, spaces)):
                continue
            if entry.key_type not in _KEY_TYPES:
                unchecked.append(f"a key of the type {entry.key_type}")
            elif options:
                unchecked.append(f'a key with the option "{next(iter(options))}"')
            else:
                text = f"{entry.key_type} {entry.base64_key}"
                keys.append(sshsig.PublicKey.from_openssh_str(text))
    with suppress(sshsig.InvalidSignature, NotImplementedError, ValueError):
        return sshsig.verify(message, signature, keys, namespace).sha256_str()
    if unchecked:
        raise UserError(
            f'"{name}" has {unchecked[0]}, which cannot be checked without ssh-keygen;'
            " install OpenSSH here, or sign with a plain Ed25519 or RSA key"
        )
    return None


def _matches(text: str, patterns: str) -> bool:
    """By OpenSSH's rules for a list: `*` and `?` are wild, and a `!` refuses."""

    def fits(pattern: str) -> bool:
        wild = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
        return bool(re.fullmatch(wild, text))

    listed = patterns.split(",")
    is_refused = any(fits(each[1:]) for each in listed if each.startswith("!"))
    return not is_refused and any(map(fits, listed))
