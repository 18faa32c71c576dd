"""Lay out generated code with black."""

import os
from collections.abc import Sequence

_WORTH_PROCESSES = 8


def formatted(parts: Sequence[str]) -> str:
    """One module, from its top-level parts."""
    import black

    # Fixed here, so that nobody's formatter settings change the bytes.
    style = black.Mode(target_versions={black.mode.TargetVersion.PY311})
    return "\n\n".join(black.format_str(part, mode=style) for part in parts)


def all_formatted(modules: Sequence[Sequence[str]]) -> list[str]:
    """On every core, when there are enough modules to pay for that."""
    if len(modules) < _WORTH_PROCESSES:
        return list(map(formatted, modules))
    from concurrent.futures import ProcessPoolExecutor

    # The first is done here, so that forked processes need not import black again.
    first, *rest = modules
    texts = [formatted(first)]
    with ProcessPoolExecutor(min(os.cpu_count() or 1, len(modules) // 4)) as pool:
        return [*texts, *pool.map(formatted, rest)]
