"""`squadron _perform`, which a prompt-only run hands out for a model the caller lacks."""

import click


@click.command("_perform")
@click.argument("run")
def command(run: str) -> int:
    """Call the model for the next step of a prompt-only RUN."""
    from squadron_gen.cli.asking import pretty
    from squadron_gen.cli.prompting import Notices
    from squadron_gen.runs.prompting.protocol import PromptedRun

    click.echo(pretty(PromptedRun(run, Notices()).perform(review=False).output))
    return 0
