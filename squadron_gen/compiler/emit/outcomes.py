"""Write what a step does about earlier outcomes: a no at a gate, or a verdict."""

from collections.abc import Iterable

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.compiler.emit.scopes import FlowExpressions
from squadron_gen.compiler.model import GateNode, Ref, StepNode
from squadron_gen.compiler.verdicts import may_judge, reads_verdict


class EarlierGates:
    """The gates so far in a list at which a no stops what follows."""

    def __init__(self, gates: Iterable[StepNode] = (), *, last: int = -1) -> None:
        """`last` is the position of the list's last step that is or holds such a gate."""
        self.last = last
        self._gates: dict[int, StepNode] = {}
        self.extend(gates)

    def extend(self, gates: Iterable[StepNode]) -> None:
        self._gates |= {gate.number: gate for gate in gates}

    def test(self, run: str, heeded: set[int], before: str = "") -> str:
        """The code that tells whether one has had a no. Empty if all are `heeded`.

        `before` is the step that is next, if later gates may have been answered too.
        """
        read = (self._gates[n] for n in sorted(heeded) if n in self._gates)
        besides = [gate.id for gate in read if isinstance(gate.action, GateNode)]
        if len(besides) == len(self._gates):
            return ""
        given = {"before": before, "besides": besides}
        options = (f"{key}={literal(value)}" for key, value in given.items() if value)
        return f"{run}.rejected({', '.join(options)})"


def verdicts_read(refs: Iterable[Ref], write: FlowExpressions) -> list[views.View]:
    """The statement to put before code that makes these references, if it needs one."""
    results = dict.fromkeys(
        write.result(ref)
        for ref in refs
        if reads_verdict(ref) and may_judge(write.step_numbered(ref.target))
    )
    return [views.VerdictsReadView(write.run, list(results))] if results else []
