"""Read a reply from the terminal, for a question that may be withdrawn meanwhile."""

import os
import select
import sys
import termios

import click

from squadron_gen.runs.questions import WITHDRAWN

_LOOK_SECONDS = 0.1


def would_stop_the_run() -> bool:
    """A background job that reads its terminal is stopped, with its working branches."""
    if not WITHDRAWN.get():
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) != os.getpgrp()
    except OSError:
        # Jobs are controlled only on a process's own terminal.
        return False


def read_reply(question: str) -> str:
    """Raises click.Abort at Ctrl-C or Ctrl-D, or when the question is withdrawn."""
    withdrawn = WITHDRAWN.get()
    click.echo(f"{question}: ", nl=False, err=True)
    try:
        while not select.select([sys.stdin], [], [], _LOOK_SECONDS)[0]:
            if withdrawn and withdrawn.is_set():
                # Half a reply must not reach the next question, or the shell.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
                click.echo("(no longer asked here)", nl=False, err=True)
                raise click.Abort
        line = sys.stdin.readline()
    except KeyboardInterrupt:
        raise click.Abort from None
    if not line:
        raise click.Abort
    return line.strip()
