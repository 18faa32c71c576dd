"""Text in the shape of a private key, which opens nothing."""

import base64
import hashlib
import textwrap

_BODY = base64.b64encode(hashlib.shake_128(b"made up").digest(200)).decode()
_KIND = "PRIVATE KEY"
PRIVATE_KEY = (
    f"-----BEGIN {_KIND}-----\n{textwrap.fill(_BODY, 64)}\n-----END {_KIND}-----\n"
)
