"""Find the fields that steps read in each agent's reply."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from squadron_gen.common.values import WHOLE
from squadron_gen.compiler.emit.expressions import source_need
from squadron_gen.compiler.model import Branch, Loop, Need, StepNode, Steps, bodies


class ReplyFields(NamedTuple):
    """Dotted paths: those that a reply has to have, and the others that steps act on."""

    needs: list[str]
    reads: list[str]


def reply_fields(steps: Steps) -> dict[int, ReplyFields]:
    """By the number of the step that is read."""
    conditions = dict(_conditions_around(steps, frozenset()))
    numbered = {step.number: step for step in conditions}
    is_needed: dict[int, dict[str, bool]] = defaultdict(dict)
    for reader, around in conditions.items():
        # As in `$r.json.n != null && $r.json.n < 5`, which allows for its absence.
        tested = {
            (ref.target, ref.path)
            for ref, role in reader.readings
            if role != "value" and ref.need is Need.OPTIONAL
        }
        for ref, role in reader.readings:
            if ref.field != "output" or ref.need is Need.SHOWN:
                continue
            if not ref.path:
                is_items = isinstance(reader.action, Loop) and reader.action.over is ref
                if is_items or ref.need is Need.VALUE:
                    is_needed[ref.target][WHOLE] = False
                continue
            always_reads = role != "value" or around <= conditions[numbered[ref.target]]
            is_strict = source_need(ref) >= Need.FIELD
            paths, path = is_needed[ref.target], ".".join(ref.path)
            paths[path] = paths.get(path, False) or (
                is_strict and always_reads and (ref.target, ref.path) not in tested
            )
    return {
        number: ReplyFields(
            sorted(path for path, needed in paths.items() if needed),
            sorted(path for path, needed in paths.items() if not needed),
        )
        for number, paths in is_needed.items()
    }


def _conditions_around(
    steps: Steps, outer: frozenset[tuple[int, int]]
) -> Iterator[tuple[StepNode, frozenset[tuple[int, int]]]]:
    """Each step, with the conditions that it runs under: a step's number, and its arm."""
    for step in steps:
        own = outer | {(step.number, -1)} if step.when else outer
        yield step, own
        for arm, body in enumerate(bodies(step)):
            is_arm = isinstance(step.action, Branch) and step.kind != "group"
            yield from _conditions_around(
                body, own | {(step.number, arm)} if is_arm else own
            )
