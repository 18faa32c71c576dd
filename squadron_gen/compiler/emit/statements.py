"""Prepare a list of steps as the statements of a function, with its restarts."""

from collections.abc import Iterator

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.outcomes import EarlierGates, verdicts_read
from squadron_gen.compiler.emit.restarts import Cycle, carriers, cycles
from squadron_gen.compiler.emit.scopes import Frame
from squadron_gen.compiler.emit.steps import StepWriter
from squadron_gen.compiler.folding import known_outcome
from squadron_gen.compiler.model import Finally, Steps
from squadron_gen.compiler.stops import heeded_gates, steps_read, stopping_gates


class Statements(StepWriter):
    def statements(self, frame: Frame) -> list[views.View]:
        steps = frame.steps
        holders = [n for n, step in enumerate(steps) if stopping_gates(step)]
        earlier = EarlierGates(last=max(holders, default=-1))
        return self._span(frame, 0, len(steps) - 1, cycles(steps), None, earlier)

    def _span(
        self,
        frame: Frame,
        first: int,
        last: int,
        inner: list[Cycle],
        around: Cycle | None,
        earlier: EarlierGates,
    ) -> list[views.View]:
        """The statements for some of a list's steps, each followed by its jumps."""
        out: list[views.View] = []
        starts = {cycle.first: cycle for cycle in inner}
        # The `if` that the step before stands in, if the next may share it.
        shared: views.StopView | None = None
        while first <= last:
            if cycle := starts.get(first):
                with self.nested(2):
                    out.append(self._cycle(frame, cycle, earlier))
                first, shared = cycle.last + 1, None
                continue
            step, run = frame.steps[first], self.write.run
            heeded, gates = heeded_gates(step), stopping_gates(step)
            is_finally = isinstance(step.action, Finally)
            test = "" if is_finally else earlier.test(run, heeded)
            # Steps that are taken again do not heed a no at a gate further on.
            comes_back = bool(around or frame.is_repeated) and first <= earlier.last
            exact_test = earlier.test(run, heeded, step.id if comes_back else "")
            earlier.extend(gates)
            frame.position = first
            body = self.step(step)
            frame.position = first + 1
            body += self._jumps(frame.steps, first, around, earlier)
            if not test:
                out += body
                shared = None
            else:
                if not (shared and shared.shared_test == test):
                    out.append(shared := views.StopView(run, exact_test, test))
                names = self.write.names[step]
                skipped = views.Skipped(names.result, names.before, names.after)
                shared.skipped.append(skipped)
                shared.body.extend(body)
            shared = None if gates else shared
            first += 1
        return out

    def _cycle(
        self, frame: Frame, cycle: Cycle, earlier: EarlierGates
    ) -> views.RestartView:
        entries = sorted({jump.target for jump in cycle.jumps})
        ends = [*(entry - 1 for entry in entries[1:]), cycle.last]
        *guarded, rest = (
            self._span(frame, entry, end, cycle.inner, cycle, earlier)
            for entry, end in zip(entries, ends, strict=True)
        )
        ids = [frame.steps[entry].id for entry in entries]
        stretches = [(literal(ids[: n + 1]), body) for n, body in enumerate(guarded)]
        return views.RestartView(self._start(), literal(ids[0]), stretches, rest)

    def _start(self) -> str:
        return self.write.unit.start(len(self.write.frames))

    def _jumps(
        self, steps: Steps, position: int, around: Cycle | None, earlier: EarlierGates
    ) -> Iterator[views.View]:
        jumps = around.jumps if around else []
        has_entries = around and any(each.target != around.first for each in jumps)
        following = steps[position + 1].id if position < earlier.last else ""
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
                failing = map(literal, filter(None, (carrier.id, carrier.on_error)))
                if not outcome:
                    view.test = self.conditions.checked(when, *failing, inside="&&")
                has_gates = bool(stopping_gates(carrier))
                if rejected := has_gates and earlier.test(
                    self.write.run, heeded_gates(carrier), following
                ):
                    view.test = " and ".join(
                        filter(None, [f"not {rejected}", view.test])
                    )
                yield from verdicts_read(steps_read([when]), self.write)
                if on_exhaust != "report":
                    view.options = {"on_exhaust": literal(on_exhaust)}
            yield view
