"""Set variables for some commands of a shell script, and keep them from the others."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from squadron_gen.syntax.commands import Words, starts_of


class CommandVariables(NamedTuple):
    """Variables for the commands that `needs` picks.

    Each is empty as the script starts. One that the script sets or unsets is left so.
    """

    values: Mapping[str, str]
    needs: Callable[[Words], bool]

    def applied_to(self, script: str, *, is_bash: bool) -> tuple[str, dict[str, str]]:
        """The new script, and the shell variables to assign for it without exporting."""
        names = filter(str.isidentifier, self.values)
        own = {f"_sq_{number}": name for number, name in enumerate(names)}
        prefix = "".join(
            f'{name}="${{{name}:-${{{name}+${key}}}}}" ' for key, name in own.items()
        )
        starts = starts_of(script, self.needs, is_bash=is_bash)
        if starts is None:
            script = f"export {prefix}; {script}"
        for at in sorted(starts or (), reverse=True):
            script = script[:at] + prefix + script[at:]
        return script, {key: self.values[name] for key, name in own.items()}
