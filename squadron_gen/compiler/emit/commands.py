"""Write a command as a script that reads each value from a shell variable."""

from collections.abc import Iterable
from typing import NamedTuple

from squadron_gen.compiler.emit.expressions import Expressions, format_string, key_of
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.names import Namespace, ascii_snake
from squadron_gen.compiler.model import CommandValue, ShellCommand
from squadron_gen.syntax.shell import Slot, insert_variables


class CommandCode(NamedTuple):
    """Python source for the text, the options, and each variable's value."""

    text: str
    options: dict[str, str]
    values: dict[str, str]


def write_script(
    shell: ShellCommand, label: str, write: Expressions, tool_args: Iterable[str] = ()
) -> CommandCode:
    """The variables of `tool_args` are set by the runtime, so have fixed names."""
    names = Namespace(map(_variable, tool_args))
    variables: dict[tuple[object, ...], str] = {}
    values: dict[str, str] = {}
    pieces: list[str | Slot] = []
    for part in shell.parts:
        if not isinstance(part, CommandValue):
            pieces.append(part)
        elif part.ref.source == "tool":
            pieces.append(Slot(_variable(part.ref.name), part.raw))
        else:
            key = (*key_of(part.ref), part.arithmetic)
            if key not in variables:
                name = f"sq_{ascii_snake(write.name_for(part.ref))}"
                other = part.ref._replace(as_printed=not part.ref.as_printed)
                if twin := variables.get((*key_of(other), part.arithmetic)):
                    name = twin + ("__printed" if part.ref.as_printed else "__parsed")
                variables[key] = names.claim(name)
                code = write.reference(part.ref)
                checked = (
                    f"{write.unit.use('integer')}({code})" if part.arithmetic else code
                )
                values[variables[key]] = checked
            else:
                write.reference(part.ref)  # This mention may need it more.
            pieces.append(Slot(variables[key], part.raw))
    command = insert_variables(pieces, bash=shell.is_bash).text
    written = format_string(p if isinstance(p, str) else (p.variable,) for p in pieces)
    write.unit.commands[command] = written
    name = "bash" if shell.is_bash else "sh"
    options = {"shell": literal(name)} if shell.names_shell else {}
    code = write.unit.text(command, f"{write.function.prefix}{label}_command")
    return CommandCode(code, options, values)


def _variable(tool_argument: str) -> str:
    return f"sq_{tool_argument.replace('-', '_')}"
