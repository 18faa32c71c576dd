"""Compare the pipeline that asked a gate with the one that would go on from it."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from squadron_gen.analysis.diff.changes import Change
from squadron_gen.analysis.diff.comparison import FileChanges, compare_file
from squadron_gen.analysis.diff.facts import Facts, facts_of
from squadron_gen.analysis.step_paths import find_step_path
from squadron_gen.common.files import is_pipeline_name, write_file
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.syntax.diagnostics import Report

# Texts by their paths from the folder of the first, which is the pipeline itself.
Sources = Mapping[str, str]


class Edits:
    def __init__(self, then: Sources, now: Sources) -> None:
        old, new = _facts(then), _facts(now)
        old_root, root = next(iter(then)), next(iter(now))
        # The run's own file may have been renamed.
        old[root] = old.pop(old_root)
        self._roots = [facts for facts in (new[root], old[root]) if facts]
        self._files = [
            compare_file(name, old.get(name), new.get(name), existed=name in old)
            for name in {**new, **old}
        ]

    def behind(self, gate_address: str) -> list[FileChanges]:
        """All but the edits to steps that do not follow the gate, and to `deploy`."""
        root, *called = self._files
        changes = [c for c in root.changes if self._is_behind(c, gate_address)]
        kept = [root._replace(changes=changes, reaches=None), *called]
        return [file for file in kept if file.changes]

    def _is_behind(self, change: Change, gate_address: str) -> bool:
        if not change.step:
            return not all(edit.field.startswith("deploy.") for edit in change.edits)
        for facts in self._roots:
            route = find_step_path(facts.pipeline, gate_address)
            if not route:
                return True
            own = {key for key, each in facts.steps.items() if each.step in route.steps}
            current = facts.steps.get(change.step)
            is_last = current and "finally" in (change.step, *current.around)
            if is_last or (current and own & {change.step, *current.after}):
                return True
        return False


def _facts(sources: Sources) -> dict[str, Facts | None]:
    """None for a pipeline that does not load."""
    with tempfile.TemporaryDirectory(prefix="squadron-edits-") as scratch:
        depth = max(Path(name).parts.count(os.pardir) for name in sources)
        folder = Path(scratch, *["up"] * depth)
        paths = {name: Path(os.path.normpath(folder / name)) for name in sources}
        for name, path in paths.items():
            write_file(path, sources[name])
        loaded = {
            name: load_pipeline(path, Report())
            for name, path in paths.items()
            if is_pipeline_name(name) or name == next(iter(sources))
        }
    return {name: facts_of(each) if each else None for name, each in loaded.items()}
