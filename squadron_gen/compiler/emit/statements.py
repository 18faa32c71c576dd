"""Prepare a list of steps as the statements of a function, with its restarts."""

from collections.abc import Collection, Iterator

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.outcomes import EarlierGates, verdicts_read
from squadron_gen.compiler.emit.restarts import Cycle, carriers, cycles
from squadron_gen.compiler.emit.scopes import Frame
from squadron_gen.compiler.emit.steps import StepWriter
from squadron_gen.compiler.folding import known_outcome
from squadron_gen.compiler.model import Steps, references_in, walk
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
            steps = self._sharing_a_test(frame.steps, first, last, starts)
            heeded, gates = heeded_gates(step), stopping_gates(steps[-1])
            always_runs = step.kind in ("outputs", "finally")
            test = "" if always_runs else earlier.test(run, heeded)
            if not test:
                shared = None
            elif not (shared and shared.shared_test == test):
                # Steps that are taken again do not heed a no at a gate further on.
                is_taken_again = bool(around or frame.is_repeated)
                comes_back = is_taken_again and first <= earlier.last
                exact_test = earlier.test(run, heeded, step.id if comes_back else "")
                out.append(shared := views.StopView(exact_test, test))
            earlier.extend(gates)
            frame.position = first
            frame.guards = [shared.guard] if shared else []
            if len(steps) > 1:
                body = self.steps_under_one_test(frame, len(steps))
            else:
                body = self.step(step)
            frame.position = first = first + len(steps)
            body += self._jumps(frame.steps, first - 1, around, earlier)
            frame.guards = []
            if shared:
                shared.skipped += (self.skip(each, shared.guard, {}) for each in steps)
                shared.body += body
            else:
                out += body
            shared = None if gates else shared
        return out

    def _sharing_a_test(
        self, steps: Steps, start: int, last: int, cycle_starts: Collection[int]
    ) -> Steps:
        """The step at `start`, and those after it that can stand under the same `if`."""
        first, end = steps[start], start + 1
        refs = list(references_in(first.when)) if first.when else []
        if any(ref.source == "run" and ref.name == "cost_usd" for ref in refs):
            return steps[start:end]
        results = [ref for ref in refs if ref.source == "step"]
        # By id, since a later step of the same name takes an earlier one's place.
        read = {self.write.step_numbered(ref.target).id for ref in results}
        while first.when and end <= last and end not in cycle_starts:
            earlier, step = steps[end - 1], steps[end]
            may_leave = stopping_gates(earlier) or carriers(earlier)
            changes_test = any(inner.id in read for inner in walk((earlier,)))
            if may_leave or changes_test or not self.shares_test(first, step):
                break
            if heeded_gates(step) != heeded_gates(first):
                break
            end += 1
        return steps[start:end]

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
