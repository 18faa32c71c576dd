"""Import a project's plugins, which know our contract by Squadron's module names."""

import importlib
import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from squadron_gen.hooks import contract

_MODULES = {
    "squadron": (),
    "squadron.events": ("EventAction", "EventType", "register_event_action"),
    "squadron.events.contexts": ("EventContext", "CommitContext", "PostActionContext"),
    "squadron.pipeline": (),
    "squadron.pipeline.models": ("ActionResult", "ValidationError"),
}
# Plugins take turns, since the import path and stdout belong to the whole process.
TURN = threading.RLock()


def _offer_modules() -> None:
    """They exist in this process only, so an installed Squadron is left as it is."""
    for name, members in _MODULES.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({each: getattr(contract, each) for each in members})
        module.__path__ = []
        parent, _, own = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], own, module)


def import_plugin(name: str, project: Path) -> None:
    with TURN, redirect_stdout(sys.stderr):
        _offer_modules()
        # Bytecode in the project would be swept into the run's next commit.
        was, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.path.insert(0, str(project))
        try:
            importlib.invalidate_caches()
            importlib.import_module(name)
        finally:
            sys.dont_write_bytecode = was
            sys.path.remove(str(project))
            # Last from now on, for what a plugin imports only as it runs.
            if str(project) not in sys.path:
                sys.path.append(str(project))
