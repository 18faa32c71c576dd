"""`squadron lsp`."""

from importlib.util import find_spec

import click

from squadron_gen.common.errors import UserError

_RULES = """
The server runs the compiler on what you type, before you save. Its diagnostics are
those of `squadron validate`, policy violations included. A mistake in a sub-pipeline or
a prompt file is shown in that file. Each "did you mean", and each hint that gives the
very text to write, becomes a quick fix if the compiler then drops the diagnostic.

It completes keys and their values, step ids, a step's fields, the properties of its
reply's `schema`, a gate's inputs, tools, model aliases, pools, filters, and the
arguments of this pipeline or a sub-pipeline. Hover explains keys, references, filters
and model aliases. Go to definition finds steps, arguments, a loop's item, sub-pipelines
and prompt files.

While a line is not yet valid YAML, its syntax error is the file's only diagnostic.
Completion, hover and go to definition work around up to five such lines.

Rename changes a step's `id`, `name` or `output`, with every reference, `restart`,
`review_from` and `judge_from`, in prompt files too. It does not edit test files or the
policy. It is refused, with the reason, if the file is not valid YAML, or the name is
taken or reserved. It is also refused if it would change what another reference means,
or if another pipeline shares a prompt file that names the step.

Several CI services also use YAML with `steps`. So a file counts as a pipeline only if
it also has one of our steps, or has a `name` and only a pipeline's keys, or names
`pipeline.schema.json` at its top. A prompt file is checked as part of each pipeline
that reads it, if that pipeline is open or is in the editor's project folder. Test files
and the policy are checked against their own schemas. No other file is checked.

An open file is read from the editor, saved or not. Other files are read from the disk
again at each edit of a file that uses them, and whenever you open or save a file.
"""


@click.command("lsp", epilog=_RULES)
# Some editors add this to every server's command.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def command() -> None:
    """Run the language server on stdin and stdout. An editor starts this."""
    if not find_spec("pygls"):
        raise UserError(
            'the language server needs the "lsp" extra: pip install "pygls>=3,<4"'
        )
    from squadron_gen.lsp.server import server

    server.start_io()
