"""The functions that release-notes.yaml calls. Run it from the repository's root."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Log:
    subjects: list[str]
    authors: list[str]


def read_log(count: int) -> Log:
    command = ["git", "log", f"--max-count={count}", "--format=%an%x00%s"]
    lines = subprocess.check_output(command, text=True).splitlines()
    commits = [line.partition("\0") for line in lines]
    return Log([c[2] for c in commits], sorted({c[0] for c in commits}))


def save_notes(notes: str, authors: list[str], path: str = "RELEASE.md") -> str:
    thanks = f"With thanks to {', '.join(authors)}."
    Path(path).write_text(f"{notes}\n\n{thanks}\n", encoding="utf-8")
    return path
