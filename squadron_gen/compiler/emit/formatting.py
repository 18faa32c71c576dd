"""Lay out generated code with black, which also proves that it parses."""

import os
import re
from collections.abc import Sequence

# Black's second pass can only change a wrapped statement that takes optional brackets.
_UNSETTLED = re.compile(
    r"^ *(?:(?:if|elif|for|while|with|return|def) |\w+(?:: \w+)? = ).*[(\[{]$",
    re.MULTILINE,
)
_WORTH_PROCESSES = 24


def formatted(parts: Sequence[str]) -> str:
    """One module, from its top-level parts."""
    import black

    # Fixed here, so that nobody's formatter settings change the bytes.
    style = black.Mode(target_versions={black.mode.TargetVersion.PY311})

    def tidy(part: str) -> str:
        # `format_str` always goes over changed text twice, which doubles a compile.
        once = black._format_str_once(part, mode=style)
        return black.format_str(once, mode=style) if _UNSETTLED.search(once) else once

    return "\n\n".join(map(tidy, parts))


def all_formatted(modules: Sequence[Sequence[str]]) -> list[str]:
    """On every core, when there are enough modules to pay for that."""
    if len(modules) < _WORTH_PROCESSES:
        return list(map(formatted, modules))
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(min(os.cpu_count() or 1, len(modules) // 4)) as pool:
        return list(pool.map(formatted, modules))
