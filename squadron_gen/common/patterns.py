"""The regular expressions of `matches`, whose time grows in line with the text.

They run on Rust's engine, which pydantic ships. It never backtracks, so no text can hang
a run. A time limit would not do, since a replay has to reach the same outcome.
"""

import functools
import re
from collections.abc import Callable

_SURROGATE = re.compile("[\ud800-\udfff]")


@functools.cache
def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """A test for whether text has a match anywhere in it. Raises ValueError."""
    # Imported here, so that only a file with a pattern waits for it.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    schema = core_schema.str_schema(pattern=_whole(pattern), regex_engine="rust-regex")
    try:
        validator = SchemaValidator(schema)
    except SchemaError as error:
        reason = str(error).splitlines()[-1].rpartition("rror: ")[2]
        raise ValueError(reason.strip().rstrip(".")) from None
    return lambda text: validator.isinstance_python(_whole(text))


def _whole(text: str) -> str:
    """Half of a surrogate pair cannot be handed to Rust."""
    return _SURROGATE.sub("\ufffd", text)
