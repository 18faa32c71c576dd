"""Turn text into word counts."""

import re
from collections import Counter


def count_words(text: str) -> list[tuple[str, int]]:
    """Each word with its count: the most frequent first, and ties by alphabet."""
    counts = Counter(re.findall(r"\w+(?:'\w+)*", text.casefold()))
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
