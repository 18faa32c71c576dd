"""`squadron logs`."""

import click

from squadron_gen.cli import options

_RULES = """
`logs` shows each execution of each step, oldest first. It works while the run goes on,
and after it has failed or been killed. It needs only the run's Prefect server, so a
deployed run can be read from any machine.

A command shows its text, the values of its variables, its input and its output. An
agent shows its adapter and model, the system prompt, the prompt, each message, tool
call and result, the reply, tokens and cost. An agent program shows as much as it
reports. A gate shows the question and the answer. A transform or a skipped step shows
its result, if you name it as STEP.

Retries and fallback models appear inside an execution. A step that goes on after a
pause, or runs again after a failure or a kill, has a new execution, and the earlier one
stays. A step that a fork reused shows only its result. So do the steps of a run made by
a version that kept no transcripts.

A tool's arguments, a tool's result and a command's output are each cut to 20 lines or
2,000 characters, unless you give `--full` or `--json`. Prompts and replies are never
cut. Terminal escape codes are left out.

Transcripts are kept in the flow run's inputs, or with `results:` in that storage. A
machine that cannot reach the storage shows only statuses and costs. A command's values
and input are kept up to 2,000 characters each. Its output is kept up to 1 MB for each
stream, and in full for the attempt that ended the step.

In Prefect's UI, each agent step has a `transcript-...` artifact, made when the step
ends or pauses. It holds the start and the end of the same text, up to 50,000
characters.

For Claude Code, Codex and OpenCode, the transcript has a command that opens the agent's
own session, such as `claude --resume ID`. If it has several, the last one opens the
whole conversation. Run it in the project's folder, on the machine and as the user that
ran the step. The program then has your own settings, and none of the step's permissions
or tools.
"""


@click.command("logs", epilog=_RULES)
@click.argument("run", default="latest")
@click.argument("step", required=False)
@click.option(
    "-f",
    "--follow",
    is_flag=True,
    help="Keep printing until the run ends, is killed or waits for a person.",
)
@click.option("--full", is_flag=True, help="Do not cut long results and output.")
@options.json_option
def command(
    run: str, step: str | None, follow: bool, full: bool, as_json: bool
) -> None:
    """Show what a run's steps did: commands, prompts, tool calls and replies.

    STEP is an id such as `fix`, for all its rounds, or an address such as
    `checks/lint/fix#3`, for one round. A container shows the steps in it.
    """
    with options.connected() as connection:
        from squadron_gen.cli.output.log_views import LogLines, LogText
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.runs.logs import RunLog, execution_to_json
        from squadron_gen.runs.lookup import find_run

        log = RunLog(find_run(connection.client, run), step)
        if as_json and not follow:
            found = [execution_to_json(each) for each in log.read()]
            print_json({**log.summary(), "executions": found})
            return
        view = LogLines() if as_json else LogText(full=full, follows=follow)
        for executions in log.follow() if follow else [log.read()]:
            view.show(executions)
        view.finish(log.summary())
