"""Lower a `run` step: tell our placeholders from the shell's, and check their use."""

from collections.abc import Iterable

from squadron_gen.common.errors import Fix, Hint
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.filters import RAW
from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.frontend.step_settings import ancestors
from squadron_gen.compiler.model import CommandValue, Ref, ShellCommand
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item
from squadron_gen.syntax.placeholders import BadPlaceholder, WrittenReference, scan
from squadron_gen.syntax.shell import ShellError, Slot, insert_variables


def lower_command(context: Context) -> ShellCommand:
    """That of a `run` step, or of a `wait` that polls."""
    holders = [entry.item for entry in (context.entry, *ancestors(context.entry))]
    shells = (each["shell"].text for each in (*holders, context.config.document.root))
    is_bash = next(filter(None, shells), "sh") == "bash"
    return read_command(context.main("until"), context.read, is_bash=is_bash)


def read_command(item: Item, read: Reader, *, is_bash: bool) -> ShellCommand:
    report = read.report
    parts: list[str | CommandValue] = []
    for piece in scan(item.text):
        if isinstance(piece, str):
            parts.append(piece)
        elif isinstance(piece, WrittenReference):
            parts.append(_placeholder(item, read, piece))
        else:
            _check_stray(item, read, piece)
    read.warn_of_bare_references(item, in_shell=True)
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
    places = [at for at, part in enumerate(parts) if isinstance(part, CommandValue)]
    for slot, at in enumerate(places):
        hole = parts[at]
        assert isinstance(hole, CommandValue)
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


def check_shell(holder: Item, steps: Iterable[OutlineEntry], report: Report) -> None:
    """`steps` are those that the `shell` of a step or a file would apply to."""
    has_commands = holder["tools"] or any(
        entry.kind in ("run", "wait") for entry in steps
    )
    if holder["shell"] and not has_commands:
        hint = 'it is for "run" steps, and does not reach a sub-pipeline or an agent'
        report.warn(holder["shell"].key_span, '"shell" has no effect here', hint)


def _placeholder(
    item: Item, read: Reader, mention: WrittenReference
) -> str | CommandValue:
    written = item.text[mention.start : mention.end]
    span = item.locate(mention.start, mention.end)
    # The shell has no use for `${name | word}`. A longer form may be a quoted template.
    is_short = len(mention.filters) == 1 and "(" not in written
    if not is_short and not read.resolver.knows(mention.path):
        if (name := mention.path[0]) in read.names.params:
            hint = f"write ${{args.{name}}} for the argument, or ${name} for the shell"
            fixes = Fix(name, f"args.{name}"), Fix(f"${{{name}}}", f"${name}")
            read.report.warn(
                span, f"{written} is left to the shell", Hint(hint, *fixes)
            )
        return written
    if is_raw := mention.filters[-1:] == (RAW,):
        mention = mention._replace(filters=mention.filters[:-1])
    ref: Ref | None = read.reference(item, mention)
    if ref and ref.source == "tool" and ref.filters:
        message = "what an agent passes to a tool takes no filter"
        read.report.error(span, message, 'remove it; "args" can give a "default"')
    return CommandValue(ref, is_raw, arithmetic=False) if ref else ""


def _check_stray(item: Item, read: Reader, stray: BadPlaceholder) -> None:
    """The shell has no name with a dot in it, so such a `${` was meant for us."""
    written = item.text[stray.start : stray.end]
    root, dot, _ = written[2:].strip().partition(".")
    is_step = read.names.outline.find(root, read.resolver.entry)
    if dot and (root.isidentifier() or is_step):
        span = item.locate(stray.start, stray.end)
        hint = "write a plain path such as ${step.json.items.0}"
        read.report.error(span, "this placeholder is not a reference", hint)
