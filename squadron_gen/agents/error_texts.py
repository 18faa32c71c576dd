"""The words for failures that every adapter can meet, so that `retryOn` fits all."""

import re

from squadron_gen.common import limits

TOO_LONG = f"the agent gave more than {limits.OUTPUT_BYTES // limits.MIB} MiB of output"
STOPPED = "the agent was stopped"
CUT = "the model's reply was cut off before its end"
TRUNCATED = "the model's reply was truncated at its token limit"
EMPTY = "the agent gave an empty reply and did no work"
REFUSAL = "the model refused to answer"


def timed_out(seconds: float, cause: str = "") -> str:
    """The message for a missed deadline, with the last fault before it."""
    last = f"; the last fault was: {excerpt(cause)}" if cause else ""
    return f"timeout: the agent gave no answer in {seconds:.4g} seconds{last}"


def excerpt(text: str, most: int = 600) -> str:
    """Both ends of a long text, since a cause may stand at either."""
    text = text.strip()
    if len(text) <= most:
        return text
    # No word is split, since half of a secret would escape being masked.
    head = re.sub(r"\S{1,200}\Z", "", text[: most // 2])
    tail = re.sub(r"\A\S{1,200}", "", text[-most // 2 :])
    return f"{head}[...]{tail}"
