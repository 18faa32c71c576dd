"""Set variables for some commands of a shell script, and keep them from the others."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from squadron_gen.syntax.commands import Words, starts_of


class FirstItem(NamedTuple):
    """To go before the others in a variable, for the commands that `needs` picks."""

    name: str
    text: str
    needs: Callable[[Words], bool]


class CommandVariables(NamedTuple):
    """Variables for the commands that `needs` picks.

    Each is empty as the script starts. One that the script sets or unsets is left so.
    """

    values: Mapping[str, str]
    needs: Callable[[Words], bool]
    first_item: FirstItem | None = None

    def applied_to(self, script: str, *, is_bash: bool) -> tuple[str, dict[str, str]]:
        """The new script, and the shell variables to assign for it without exporting."""
        names = filter(str.isidentifier, self.values)
        own = {f"_sq_{number}": name for number, name in enumerate(names)}
        prefix = "".join(
            f'{name}="${{{name}:-${{{name}+${key}}}}}" ' for key, name in own.items()
        )
        assigned = {key: self.values[name] for key, name in own.items()}
        if item := self.first_item:
            places = starts_of(script, item.needs, is_bash=is_bash)
            others = f"${{{item.name}:+ ${item.name}}}"
            script = _inserted(script, f'{item.name}="$_sq_first{others}" ', places)
            assigned["_sq_first"] = item.text
        starts = starts_of(script, self.needs, is_bash=is_bash)
        if starts is None:
            script = f"export {prefix}; {script}"
        return _inserted(script, prefix, starts), assigned


def _inserted(script: str, text: str, places: list[int] | None) -> str:
    for at in sorted(places or (), reverse=True):
        script = script[:at] + text + script[at:]
    return script
