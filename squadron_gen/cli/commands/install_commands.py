"""`squadron install-commands`."""

from importlib import resources
from pathlib import Path

import click

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file

_RULES = """
With /sq:run, the Claude Code session itself does the agents' work. This is called a
prompt-only run. It needs no Prefect server. The session uses these commands:

\b
squadron run P4 101 --prompt-only                # the first step, as JSON
squadron run --step-done RUN [--verdict PASS] [--approve yes|no]
squadron run --prompt-only --next --resume RUN   # the next, or a status

A step has `run_id`, `step_name`, `step_type`, `step_index`, `total_steps` and `actions`.
Steps in containers come one at a time, with the index of the top-level step. Each action
has `action_type`, `instruction`, `command`, `model`, `model_switch`, `template`,
`trigger`, `resolved_instructions` and `emit`.

The session does a `dispatch`, `summary` or `compact`, and its own replies do not reach
later steps. For a `dispatch` or `summary` whose model is not Claude, it runs the
action's `command` instead. It does the same for a `spawn` or a `resolve`, and for a step
with `schema`, `writes` or `artifact`.

A `review` is done by its `command`, which keeps the findings. If that is not run, the
verdict is the one given with --verdict, or else UNKNOWN.

A `cf-op` or `gate` is done before the step is printed. --step-done does a `devlog`,
`run`, `python`, `branch`, `squash` or `commit`. It checks a commit's files for keys. The
`command` of a `commit` only lists the changes. If a phase's document was not written,
--step-done fails, and can be given again.

At a `checkpoint` the session asks the user, and gives the answer as --approve, with any
--instructions. If the verdict makes it wait, only --approve yes gets past it. With no
answer, --step-done records the work and the verdict, prints the question and exits 2.
With --approve no it exits 1. Either way the run stays there, and --next gives the
question again. The session is trusted to report the verdict and the answer truly.

A pipeline with an approval gate, a `wait` or a `finally` is refused.
"""


@click.command("install-commands", epilog=_RULES)
@click.option(
    "--target",
    default="~/.claude/commands",
    type=click.Path(file_okay=False, path_type=Path),
    show_default=True,
    help="Claude Code's folder of commands.",
)
@click.option("--force", is_flag=True, help="Replace a command that differs.")
def command(target: Path, force: bool) -> int:
    """Add /sq:run to Claude Code. It runs a pipeline inside a session."""
    text = (resources.files("squadron_gen") / "commands/run.md").read_text("utf-8")
    path = target.expanduser() / "sq" / "run.md"
    if path.exists() and not force and read_file(path) != text:
        raise UserError(f"{path} holds another command; add --force to replace it")
    write_file(path, text)
    click.echo(f"Installed /sq:run in {path}")
    return 0
