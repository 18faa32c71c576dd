"""The command line."""

import argparse
import sys
from pathlib import Path

from tally.counting import count_words


def main() -> int:
    parser = argparse.ArgumentParser(prog="tally", description="Count words.")
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        print(f"tally: cannot read {path}: {error}", file=sys.stderr)
        return 1
    for word, count in count_words(text):
        print(count, word)
    return 0


if __name__ == "__main__":
    sys.exit(main())
