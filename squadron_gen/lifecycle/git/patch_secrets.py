"""Mask the keys that are written out in a patch, though no variable holds them.

A step that takes a key out of the code would otherwise put it in the stored patch.
"""

import re

from squadron_gen.common.credentials import credentials_in, url_credentials
from squadron_gen.common.masking import MASK, Masker

# A value in quotes, or one that ends its line. It has no room for code to hide in.
_ASSIGNMENT = re.compile(
    r"""(?<!\w)(?P<name>[A-Za-z_][\w-]{,60})["']?[ \t]{,20}(?::[ \t]?\w{1,9}[ \t]?=|:=|=>|[:=])"""
    r"""[ \t]{,20}(?P<quote>["']?)(?P<value>[\w+/=.~-]{16,4096})(?P=quote)"""
    r"""(?:(?<=["'])|\r?$)""",
    re.MULTILINE,
)
# With fewer, it may be a name in the code, such as `oauth2AccessToken`.
_FEWEST_DIGITS = 3


def without_keys(patch: str) -> str:
    return Masker(set(url_credentials(patch)))(_ASSIGNMENT.sub(_masked, patch))


def _masked(assignment: re.Match[str]) -> str:
    name, value = assignment["name"], assignment["value"]
    looks_generated = sum(map(str.isdigit, value)) >= _FEWEST_DIGITS
    if looks_generated and credentials_in({name: value}):
        return assignment[0].replace(value, MASK)
    return assignment[0]
