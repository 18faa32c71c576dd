"""Take a model's reasoning out of its reply, where the server has left it in."""

import re

_TAGS = "think|thinking|thought"
# Code and quoted text come first, since a reply may well be about these tags.
_TOKENS = re.compile(
    rf"""^[ ]*```.*?``` | `[^`\n]*` | (?<![\w\\])"(?:[^"\\\n]|\\.)*+"
    | <(?P<open>{_TAGS})> | \A\s*<(?P<first>reasoning)> | </(?P<close>think)>""",
    re.VERBOSE | re.DOTALL | re.MULTILINE | re.IGNORECASE,
)


def without_reasoning(reply: str) -> str:
    """The answer alone. A reply with no reasoning in it comes back unchanged."""
    # Mistral's models open their reply so.
    reply = re.sub(r"\A\s*\[THINK\].*?(\[/THINK\]\s*|\Z)", "", reply, flags=re.DOTALL)
    if not re.search(rf"</?({_TAGS}|reasoning)>", reply, re.IGNORECASE):
        return reply
    kept: list[str] = []
    unclosed: set[str] = set()
    start = position = 0
    while found := _TOKENS.search(reply, position):
        position = found.end()
        if found["close"] and not start:
            # Some chat templates write the opening tag themselves.
            start = position
        elif (tag := found["open"] or found["first"]) and tag not in unclosed:
            if (end := reply.find(f"</{tag}>", position)) >= 0:
                kept.append(reply[start : found.start()])
                start = position = end + len(f"</{tag}>")
            elif not (unclosed or any(kept) or reply[start : found.start()].strip()):
                return ""  # It never stopped thinking.
            else:
                unclosed.add(tag)
    return "".join([*kept, reply[start:]]).strip() if start else reply
