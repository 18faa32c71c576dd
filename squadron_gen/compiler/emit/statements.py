"""Prepare a list of steps as the statements of a function, with its restarts."""

from collections.abc import Iterator

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.restarts import Cycle, carriers, cycles
from squadron_gen.compiler.emit.scopes import Frame
from squadron_gen.compiler.emit.steps import StepWriter
from squadron_gen.compiler.folding import known_outcome
from squadron_gen.compiler.model import Steps


class Statements(StepWriter):
    def statements(self, frame: Frame) -> list[views.View]:
        steps = frame.steps
        return self._span(frame, 0, len(steps) - 1, cycles(steps), None)

    def _span(
        self,
        frame: Frame,
        first: int,
        last: int,
        inner: list[Cycle],
        around: Cycle | None,
    ) -> list[views.View]:
        """The statements for some of a list's steps, each followed by its jumps."""
        out: list[views.View] = []
        starts = {cycle.first: cycle for cycle in inner}
        while first <= last:
            if cycle := starts.get(first):
                with self.nested(2):
                    out.append(self._cycle(frame, cycle))
                first = cycle.last
            else:
                frame.position = first
                out += self.step(frame.steps[first])
                frame.position = first + 1
                out += self._jumps(frame.steps, first, around)
            first += 1
        return out

    def _cycle(self, frame: Frame, cycle: Cycle) -> views.RestartView:
        entries = sorted({jump.target for jump in cycle.jumps})
        ends = [*(entry - 1 for entry in entries[1:]), cycle.last]
        *guarded, rest = (
            self._span(frame, entry, end, cycle.inner, cycle)
            for entry, end in zip(entries, ends, strict=True)
        )
        ids = [frame.steps[entry].id for entry in entries]
        stretches = [(literal(ids[: n + 1]), body) for n, body in enumerate(guarded)]
        return views.RestartView(self._start(), literal(ids[0]), stretches, rest)

    def _start(self) -> str:
        return self.write.unit.start(len(self.write.frames))

    def _jumps(
        self, steps: Steps, position: int, around: Cycle | None
    ) -> Iterator[views.JumpView]:
        jumps = around.jumps if around else []
        has_entries = around and any(each.target != around.first for each in jumps)
        for carrier in carriers(steps[position]):
            assert carrier.restart
            _, when, limit, on_exhaust = carrier.restart
            jump = next((each for each in jumps if each.carrier is carrier), None)
            entry = literal(steps[jump.target].id) if jump and has_entries else ""
            view = views.JumpView(
                self.write.run, literal(carrier.id), bool(jump), self._start(), entry
            )
            if carrier is steps[position]:
                if (outcome := known_outcome(when)) is False:
                    continue
                view.limit = limit
                view.test = "" if outcome else self.conditions.test(when, inside="&&")
                if on_exhaust != "continue":
                    view.options = {"on_exhaust": literal(on_exhaust)}
            yield view
