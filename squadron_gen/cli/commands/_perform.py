"""`squadron _perform`, which a prompt-only run hands out for a model the caller lacks."""

import click


@click.command("_perform")
@click.argument("run")
def command(run: str) -> int:
    """Call the model for the next step of a prompt-only RUN."""
    from squadron_gen.cli.output.gate_prompt import pretty
    from squadron_gen.cli.prompt_only import StderrReporter
    from squadron_gen.runs.prompt_only.protocol import PromptedRun

    click.echo(pretty(PromptedRun(run, StderrReporter()).perform(review=False).output))
    return 0
