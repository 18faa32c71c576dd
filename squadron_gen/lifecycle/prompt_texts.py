"""The prompts in `prompts/`, with their blanks filled."""

from pathlib import Path


def prompt(file: str, /, **values: object) -> str:
    path = Path(__file__).with_name("prompts") / f"{file}.md"
    return path.read_text(encoding="utf-8").format(**values).strip()
