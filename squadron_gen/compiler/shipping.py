"""Tell which steps may push or publish. The scripts that they run are not read."""

from squadron_gen.common.action_kinds import Trait
from squadron_gen.compiler.model import (
    ShellCommand,
    StepNode,
    commands_of,
    subtasks_of,
)
from squadron_gen.syntax.commands import ships, simple_commands

_VALUE = "_"
_SUBCOMMANDS = ("push", "publish", "create", "merge", "upload")


def may_ship(step: StepNode) -> bool:
    """Whether it says so, or its kind or one of its commands shows it."""
    kinds = (subtask.kind for subtask in subtasks_of(step.action))
    is_stated = step.ships or any(kind.has(Trait.SHIPS) for kind in kinds)
    return is_stated or any(map(_command_may_ship, commands_of(step)))


def _command_may_ship(command: ShellCommand) -> bool:
    """A run also looks at its values, which may be the program or its subcommand."""
    if ships(text := command.text_with(_VALUE)):
        return True
    if not command.has_values:
        return False
    is_program = any(words[0] == _VALUE for words in simple_commands(text))
    return is_program or any(ships(command.text_with(each)) for each in _SUBCOMMANDS)
