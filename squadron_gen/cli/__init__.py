"""The `squadron` command. Each subcommand's file is imported only when it is called."""

import gc
import importlib
import os
import re
import sys
from typing import NoReturn

import click

from squadron_gen.cli.output.stderr import drop_what_cannot_be_written
from squadron_gen.cli.prefect_files import pass_over_unreadable_files
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import PIPELINE_SUFFIXES

_COMMANDS = {
    "compile": "Write the Prefect flow module for each pipeline.",
    "validate": "Check pipelines, and report every mistake.",
    "test": "Run pipeline tests, with mocks in place of agents.",
    "diff": "Say what changed in behaviour since a commit, risks first.",
    "viz": "Draw a pipeline as a Mermaid flowchart.",
    "dev": "Check, compile and dry-run a pipeline on each save.",
    "init": "Start a pipeline and its tests from a template.",
    "run": "Run a pipeline on Prefect.",
    "resume": "Answer a gate, or continue a failed or killed run.",
    "runs": "List, show, cancel and fork runs.",
    "costs": "Add up what runs have spent on models.",
    "logs": "Show what a run's commands and agents did.",
    "audit": "Show the run, checks and approvals behind a commit.",
    "gc": "Remove old runs, and what they have left behind.",
    "pipelines": "List the pipelines that can be run by name.",
    "review": "Run one review of a change or a document.",
    "deploy": "Deploy pipelines to a Prefect work pool.",
    "serve": "Deploy a pipeline with no pool, and carry out its runs here.",
    "watch": "Start and wake runs for labels, comments, reviews and checks.",
    "doctor": "Check the programs, keys and models that a pipeline needs.",
    "models": "List the model aliases and pools.",
    "config": "Read and change settings.",
    "install-commands": "Add the /sq:run command to Claude Code.",
    "server": "See or stop the private Prefect server.",
    "ui": "Open Prefect's UI.",
    "events": "List or fire the project's event actions.",
    "schema": "Print the JSON Schema of pipelines, test files or the policy.",
    "install-skill": "Install the skill that teaches an agent to write pipelines.",
    "lsp": "Run the language server, for an editor.",
    "completion": "Print the script that completes commands in your shell.",
}
_HIDDEN = ("_perform", "_recompile")
_ALIASES = {"visualize": "viz"}

_RULES = """
Where a command takes RUN, give `latest`, a run's id, the last 8 characters of that id,
or a gate's token. The first characters of an id will do if no other run has them, but
scheduled runs share theirs.

`latest` is the newest run of the project that you are in. That is a run which was
started here, works here, or runs a pipeline from here. A project is the nearest folder
with `.git` or `.squadron.toml`, or else the present folder.

A command that starts or continues a run has these exit codes:

\b
  0  The run completed.
  2  It is paused: at a gate, in a wait, for a usage limit, or by --until.
  3  It completed with an open problem.
  1  Anything else.
"""


class _Squadron(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        cmd_name = _ALIASES.get(cmd_name, cmd_name)
        if cmd_name not in (*_COMMANDS, *_HIDDEN):
            return None
        command: click.Command = importlib.import_module(
            f"{__name__}.commands.{cmd_name.replace('-', '_')}"
        ).command
        return command

    def format_commands(
        self, ctx: click.Context, formatter: click.HelpFormatter
    ) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for arg in args:
            # Python keeps such bytes as surrogates, which no JSON or log can hold.
            if re.search("[\udc80-\udcff]", arg) and not os.path.exists(arg):
                shown = os.fsencode(arg).decode(errors="backslashreplace")
                raise UserError(f'the argument "{shown}" is not UTF-8 text')
        if args[:1] in (["help"], ["version"]):
            args = [*args[1:], f"--{args[0]}"]
        elif args and args[0].lower().endswith(PIPELINE_SUFFIXES):
            args = ["run", *args]
        return super().parse_args(ctx, args)


@click.group(
    cls=_Squadron,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_RULES,
)
@click.version_option(
    None, "--version", "-v", package_name="squadron-gen", message="squadron %(version)s"
)
def squadron() -> None:
    """Compile agent pipelines written in YAML to Prefect flows, and run them."""


def main() -> NoReturn:
    # Imports make many objects and little garbage; collecting less often starts faster.
    gc.set_threshold(200_000)
    # Read as Prefect is imported, when a client with no API yet would report its use.
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    drop_what_cannot_be_written()
    pass_over_unreadable_files()
    code = _exit_code()
    gc.freeze()
    engine = sys.modules.get("squadron_gen.runs.engine")
    # A stopped run's task may be asleep between retries, and Python would wait for it.
    # Measured with a 30 s retry delay: Ctrl-C took 20 s without this, and 7 s with it.
    if engine and engine.is_stuck():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


def _exit_code() -> int:
    try:
        return squadron.main(prog_name="squadron", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
    except click.Abort:
        click.echo("Stopped.", err=True)
    except UserError as error:
        click.echo(error.shown(), err=True)
    except OSError as error:
        click.echo(f"error: {error}", err=True)
    return 1
