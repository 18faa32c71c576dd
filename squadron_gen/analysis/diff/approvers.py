"""Find who may newly approve the questions that a run raises itself."""

from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.markup import code
from squadron_gen.compiler.approvers import rules_for_own_questions
from squadron_gen.compiler.model import Pipeline


def own_question_risks(old: Pipeline, new: Pipeline) -> Iterator[Risk]:
    """A name that is added to a gate's list is reported with that gate."""
    rules = rules_for_own_questions(old)
    before = [rule for rule in rules if rule.names or rule.is_on_forge]
    known = {name for rule in before for name in rule.names}
    listing = {rule.step.id for rule in before}
    more = {
        name
        for rule in rules_for_own_questions(new)
        if rule.step.id not in listing
        for name in rule.names
    }
    if before and (names := ", ".join(map(code, sorted(more - known)))):
        text = f"{names} may now approve a run's own questions, as for a spent budget"
        yield Risk("Approvers widened", text)
