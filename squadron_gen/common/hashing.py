"""Hash a JSON value. Journals hold these hashes, so the method can never change."""

import hashlib
import json

from squadron_gen.common.values import Json, plain


def fingerprint(data: Json) -> str:
    text = json.dumps(plain(data), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
