"""Find an adapter by name: registered, then built in, then from an entry point."""

import importlib
from collections.abc import Collection
from importlib.metadata import entry_points

from squadron_gen.agents.protocol import Adapter
from squadron_gen.common.capabilities import BUILT_IN, ENTRY_POINT_GROUP
from squadron_gen.common.errors import UserError

_registered: dict[str, Adapter] = {}


def register_adapter(name: str, adapter: Adapter) -> None:
    """Register an adapter, so that steps with `agent: NAME` use it in this process."""
    if isinstance(adapter, type) or not callable(getattr(adapter, "ask", None)):
        raise TypeError(f'adapter "{name}" must be an object with an ask method')
    _registered[name] = adapter


def is_built_in(name: str) -> bool:
    """Whether `name` reaches one of this package's adapters."""
    return name in BUILT_IN and name not in _registered


def honoured_by(name: str) -> Collection[str]:
    """The keys of a step that it honours. Another package's adapter is loaded to say."""
    if is_built_in(name):
        return BUILT_IN[name]
    return frozenset(getattr(load_adapter(name), "honours", ()))


def check_adapter(name: str) -> None:
    """Refuse a name that no adapter has, without loading any."""
    if name in BUILT_IN or name in _registered:
        return
    if name not in (installed := entry_points(group=ENTRY_POINT_GROUP).names):
        choices = ", ".join(sorted({*BUILT_IN, *_registered, *installed}))
        raise UserError(f'no agent is called "{name}"; choose from: {choices}')


def load_adapter(name: str) -> Adapter:
    """The adapter itself. This is the first time its SDK is imported."""
    check_adapter(name)
    if name in _registered:
        return _registered[name]
    if name in BUILT_IN:
        # A built-in adapter is a module with an `ask` function.
        module = f"{__package__}.adapters.{name.replace('-', '_')}_adapter"
        return importlib.import_module(module)
    entry = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        found = entry.load()
        register_adapter(name, found() if isinstance(found, type) else found)
    except Exception as error:
        message = f'cannot load agent "{name}" from {entry.value}: {error}'
        raise UserError(message) from error
    return _registered[name]
