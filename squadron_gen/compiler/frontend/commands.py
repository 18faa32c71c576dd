"""Lower a `run` step: tell our placeholders from the shell's, and check their use."""

from collections.abc import Iterable

from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.outline import Entry
from squadron_gen.compiler.frontend.step_settings import ancestors
from squadron_gen.compiler.model import Hole, Ref, ShellCommand
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item
from squadron_gen.syntax.placeholders import BadPlaceholder, WrittenReference, scan
from squadron_gen.syntax.shell import ShellError, Slot, insert_variables


def lower_command(context: Context) -> ShellCommand:
    item, report = context.config, context.report
    parts: list[str | Hole] = []
    for piece in scan(item.text):
        if isinstance(piece, str):
            parts.append(piece)
        elif isinstance(piece, WrittenReference):
            parts.append(_placeholder(context, piece))
        else:
            _check_stray(context, piece)
    context.read.warn_of_bare_references(item, in_shell=True)
    holders = [entry.item for entry in (context.entry, *ancestors(context.entry))]
    shells = (each["shell"].text for each in (*holders, item.document.root))
    is_bash = next(filter(None, shells), "sh") == "bash"
    try:
        pieces = [p if isinstance(p, str) else Slot("x", p.raw) for p in parts]
        script = insert_variables(pieces, bash=is_bash)
    except ShellError as error:
        hint = "mend the quoting, so that each value can be kept as text"
        report.error(item.span, f"cannot read this command: {error}", hint)
        return ShellCommand(())
    if script.here_string and not is_bash:
        hint = 'add "shell: bash", or use "input" or a pipe from printf'
        report.warn(item.span, '"<<<" is not in every /bin/sh', hint)
    places = [at for at, part in enumerate(parts) if isinstance(part, Hole)]
    for slot, at in enumerate(places):
        hole = parts[at]
        assert isinstance(hole, Hole)
        if hole.raw:
            continue
        parts[at] = hole._replace(arithmetic=slot in script.arithmetic)
        if program := script.evaluated.get(slot):
            hint = (
                'pass it as an argument or a variable, or write "| raw" if it is code'
            )
            report.warn(
                hole.ref.span, f'"{program}" runs this value as shell code', hint
            )
    return ShellCommand(tuple(parts), is_bash)


def check_shell(holder: Item, steps: Iterable[Entry], report: Report) -> None:
    """`steps` are those that the `shell` of a step or a file would apply to."""
    if holder["shell"] and not any(entry.kind == "run" for entry in steps):
        hint = 'it is for "run" steps, and does not reach a sub-pipeline or an agent'
        report.warn(holder["shell"].key_span, '"shell" has no effect here', hint)


def _placeholder(context: Context, mention: WrittenReference) -> str | Hole:
    item, read = context.config, context.read
    written = item.text[mention.start : mention.end]
    span = item.locate(mention.start, mention.end)
    if not mention.filter and not read.resolver.knows(mention.path):
        if (name := mention.path[0]) in read.names.params:
            hint = f"write ${{args.{name}}} for the argument, or ${name} for the shell"
            context.report.warn(span, f"{written} is left to the shell", hint)
        return written
    if mention.filter not in (None, "raw"):
        message = f'there is no filter "{mention.filter}"'
        context.report.error(span, message, 'the only filter is "raw"')
    ref: Ref | None = read.reference(item, mention)
    return Hole(ref, mention.filter == "raw", arithmetic=False) if ref else ""


def _check_stray(context: Context, stray: BadPlaceholder) -> None:
    """The shell has no name with a dot in it, so such a `${` was meant for us."""
    written = context.config.text[stray.start : stray.end]
    root, dot, _ = written[2:].strip().partition(".")
    is_step = context.read.names.outline.find(root, context.entry)
    if dot and (root.isidentifier() or is_step):
        span = context.config.locate(stray.start, stray.end)
        hint = "write a plain path such as ${step.json.items.0}"
        context.report.error(span, "this placeholder is not a reference", hint)
