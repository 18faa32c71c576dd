"""Show a run's progress on stderr: live on a terminal, as plain lines elsewhere."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.invisible import visible
from squadron_gen.common.values import ABSENT, as_text
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.addresses import for_people
from squadron_gen.runtime.values.result import Result, shorten

_MARKS = {
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "waiting": ("?", "yellow"),
    "PASS": ("✓", "green"),
    "CONCERNS": ("!", "yellow"),
    "FAIL": ("✗", "red"),
    "UNKNOWN": ("?", "yellow"),
}
_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_LIVE_ROWS = 12
_CALL_CHARACTERS = 300
_MOST_KEPT_BACK = 2000


def printable(text: str) -> str:
    """Steps' and agents' text, without what a terminal would obey or hide."""
    return visible(_CONTROL.sub("", text).encode(errors="replace").decode())


def mark_of(status: str, verdict: str | None) -> tuple[str, str, str]:
    """A symbol, its colour and a word. Of a review, what matters is its verdict."""
    word = status.removesuffix("_approval")
    word = verdict if verdict and word == "completed" else word
    return *_MARKS[word], str(word)


def warn(message: str) -> None:
    click.echo(f"warning: {printable(message)}", err=True)


def seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.1f}s"


class Progress(Reporter):
    """`verbose` adds each step's start and output; a terminal always sees the ends."""

    def __init__(self, *, verbose: int, show_results: bool = False) -> None:
        self.console = Console(stderr=True, soft_wrap=True, highlight=False)
        self._verbose, self._show_results = verbose, show_results
        self._running: dict[str, tuple[Spinner, float]] = {}
        # What each agent has spent, and the call that it is in.
        self._details: dict[str, tuple[str, str]] = {}
        self.is_live = self.console.is_terminal
        self._lock = threading.Lock()
        self._live: Live | None = None
        # While a question is open: its thread, and the latest of what the others say.
        self._asker: threading.Thread | None = None
        self._kept_back: deque[Text] = deque(maxlen=_MOST_KEPT_BACK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """The live display stands while anything runs, and is gone after this."""
        self.clear()

    def clear(self) -> None:
        with self._lock:
            live, self._live = self._live, None
            self._running.clear()
            self._details.clear()
        if live:
            live.stop()

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Keep the screen for a question. What other steps say meanwhile follows it."""
        with self._lock:
            self._asker = threading.current_thread()
            live, self._live = self._live, None
        if live:
            live.stop()
        try:
            yield
        finally:
            with self._lock:
                self._asker = None
                if len(self._kept_back) == _MOST_KEPT_BACK:
                    self.console.print("Earlier lines are in `squadron logs`.")
                while self._kept_back:
                    self.console.print(self._kept_back.popleft())
                if self._running:
                    self._go_live()

    def show(self, text: str) -> None:
        """Text that has been made printable, and may have colours."""
        self._print(Text.from_ansi(text))

    def _print(self, text: Text) -> None:
        with self._lock:
            if self._asker not in (None, threading.current_thread()):
                self._kept_back.append(text)
            else:
                self.console.print(text)

    def _view(self) -> RenderableType:
        rows = list(self._running.items())[-_MOST_LIVE_ROWS:]
        for address, (spinner, began) in rows:
            elapsed = f" {time.monotonic() - began:.0f}s"
            cost, call = self._details.get(address, ("", ""))
            text = Text.assemble(printable(address), (elapsed + cost, "dim"), call)
            text.truncate(max(self.console.width - 3, 1), overflow="ellipsis")
            spinner.update(text=text)
        return Group(*(spinner for _, (spinner, _) in rows))

    def _say(self, *parts: str | tuple[str, str]) -> None:
        stamp = time.strftime("%H:%M:%S ") if self._verbose else ""
        self._print(Text.assemble((stamp, "dim"), *parts))

    def started(self, address: str, kind: str) -> None:
        if self._verbose:
            name = printable(for_people(address))
            self._say(("→ ", "cyan"), name, (f" {kind}", "dim"))
        self._spin(address)

    def working(self, address: str, call: str | None, usage: Usage) -> None:
        tokens = f"  {usage.input_tokens + usage.output_tokens:,} tokens"
        cost = f"  ${usage.cost_usd:.4f}" * (not usage.unpriced)
        brief = " ".join(printable((call or "")[:_CALL_CHARACTERS]).split())
        self._details[address] = (cost + tokens) * (usage != Usage()), f"  {brief}"
        # Nobody has said that a step on a worker has started.
        if address not in self._running:
            self._spin(address)

    def _spin(self, address: str) -> None:
        if self.is_live:
            with self._lock:
                self._running[address] = Spinner("dots", style="cyan"), time.monotonic()
                self._go_live()

    def _go_live(self) -> None:
        if not (self._live or self._asker):
            self._live = Live(
                console=self.console,
                get_renderable=self._view,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def finished(self, address: str, kind: str, result: Result) -> None:
        self._running.pop(address, None)
        self._details.pop(address, None)
        if not (self._verbose or self._show_results or self.console.is_terminal):
            return
        mark, colour, word = mark_of(str(result.status), result.verdict)
        took = "" if result.duration is ABSENT else f" ({seconds(result.duration)})"
        self._say(
            (f"{mark} ", colour),
            printable(for_people(address)),
            (f" {word}", colour if result.verdict else "dim"),
            (took, "dim"),
        )
        if result.error:
            headline = shorten(result.error, 200).partition("\n")[0]
            self._say((f"    {printable(headline)}", "red"))
        elif self._show_results or (self._verbose and kind == "transform"):
            shown = result.output
            if kind in (ActionKind.RUN, ActionKind.PYTHON) and isinstance(shown, dict):
                shown = shown.get("command", shown)
            if shown is not ABSENT:
                text = printable(as_text(shown)).rstrip()
                self._say("    " + text.replace("\n", "\n    "))

    def output(self, address: str, stream: str, line: str) -> None:
        if self._verbose or stream == "stderr":
            is_labelled = self._verbose or self.console.is_terminal
            label = f"{printable(address)} | " if is_labelled else ""
            text = label + printable(line).replace("\n", f"\n{label}")
            self._print(Text(text, "dim"))

    def note(self, level: int, message: str) -> None:
        lead = ("warning: ", "yellow") if level >= logging.WARNING else ""
        self._say(lead, printable(message))
