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

_INERT = ("status", "exit_code", "duration", "approved", "skipped")


def lower_command(context: Context) -> ShellCommand:
    """That of a `run` step, or of a `wait` that polls."""
    holders = [entry.item for entry in (context.entry, *ancestors(context.entry))]
    shells = (each["shell"].text for each in (*holders, context.config.document.root))
    shell = next(filter(None, shells), "")
    return read_command(context.main("until"), context.read, shell)


def read_command(item: Item, read: Reader, shell: str) -> ShellCommand:
    """`shell` is empty if no key names one."""
    report, is_bash = read.report, shell != "sh"
    parts: list[str | CommandValue] = []
    for piece in scan(item.text):
        if isinstance(piece, str):
            parts.append(piece)
        elif isinstance(piece, WrittenReference):
            parts.append(_placeholder(item, read, piece))
        else:
            _check_stray(item, read, piece)
    read.check_bare_references(item, in_shell=True)
    try:
        pieces = [p if isinstance(p, str) else Slot("x", p.raw) for p in parts]
        script = insert_variables(pieces, bash=is_bash)
    except ShellError as error:
        hint = "fix the quoting, so that each value can be kept as text"
        report.error(item.span, f"cannot read this command: {error}", hint)
        return ShellCommand(())
    if script.here_string and not is_bash:
        hint = 'remove "shell: sh", or use "input" or a pipe from printf'
        report.warn(item.span, '"<<<" is not in every /bin/sh', hint)
    places = [at for at, part in enumerate(parts) if isinstance(part, CommandValue)]
    for slot, at in enumerate(places):
        hole = parts[at]
        assert isinstance(hole, CommandValue)
        if hole.raw:
            continue
        parts[at] = hole._replace(arithmetic=slot in script.arithmetic)
        if (program := script.evaluated.get(slot)) and not _is_inert(hole.ref, read):
            message = f'"{program}" runs this value as shell code'
            report.error(hole.ref.span, message, _safe_form(program, hole.ref), since=2)
    return ShellCommand(tuple(parts), is_bash, names_shell=bool(shell))


def _is_inert(ref: Ref, read: Reader) -> bool:
    """Whether the value is sure to be a number or a plain word."""
    if ref.path or ref.filters:
        return False
    if ref.source == "arg" and ref.name:
        return read.names.params[ref.name].type in ("number", "integer", "boolean")
    is_index = ref.source == "loop" and ref.name == "index"
    return is_index or (ref.source, ref.name) == ("run", "id") or ref.field in _INERT


def _safe_form(program: str, ref: Ref) -> str:
    if program == "bash":
        form = "put it in $(( )), which takes only a whole number"
    elif program.endswith("sh -c"):
        form = f"""pass it as an argument, as in {program} 'echo "$1"' sh ${{...}}"""
    else:
        form = 'quote it for that shell, as "$(printf %q ${...})"'
    return form if ref.source == "tool" else f'{form}; or add "| raw" if it is code'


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
        name = mention.path[0]
        if name in read.names.params and not read.is_variable(name, item.text):
            hint = f"write ${{args.{name}}} for the argument, or ${name} for the shell"
            fixes = Fix(name, f"args.{name}"), Fix(f"${{{name}}}", f"${name}")
            message = f"{written} is left to the shell"
            read.report.error(span, message, Hint(hint, *fixes), since=2)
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
    if item.text.startswith("${{", stray.start):
        span = item.locate(stray.start, stray.start + 3)
        hint = 'write ${args.name} with single braces, or "$${{" to keep it as text'
        message = '"${{" opens no reference'
        read.report.error(span, message, Hint(hint, Fix("${{", "$${{")), since=2)
        return
    root, dot, _ = written[2:].strip().partition(".")
    is_step = read.names.outline.find(root, read.resolver.entry)
    if dot and (root.isidentifier() or is_step):
        span = item.locate(stray.start, stray.end)
        hint = "write a plain path such as ${step.json.items.0}"
        read.report.error(span, "this placeholder is not a reference", hint)
