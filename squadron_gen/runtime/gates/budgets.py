"""Ask a person for more, once a budget is spent."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from squadron_gen.common.default_budget import DEFAULT_BUDGET
from squadron_gen.common.settings import load_settings
from squadron_gen.runtime import addresses
from squadron_gen.runtime.budget import Budget, BudgetGrant, Cap, with_cap
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.decisions import await_decision
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.result import usage_from_json
from squadron_gen.runtime.scope import Scope


def with_default_budget(place: Place) -> Place:
    """Cap what the pipeline's own budget leaves open, if it has one."""
    own = next((cap.budget for cap in place.caps if not cap.address), None)
    if own and own.tokens:
        return place
    settings = load_settings(Path(place.start))
    usd, tokens = (
        int(settings[name].value) if name in settings else usual
        for name, usual in DEFAULT_BUDGET.items()
    )
    default = Budget(None if own else usd or None, unpriced_tokens=tokens or None)
    if default == Budget():
        return place
    return replace(place, caps=with_cap(place.caps, Cap("", default)))


def budget_refusal(scope: Scope, step_id: str, cap: Cap) -> str | None:
    """While the budget is spent, every branch under it waits at the same gate."""
    ledger, journal = scope.session.link.ledger, scope.session.journal
    subject = f'The budget of "{cap.address}"' if cap.address else "The budget"
    while True:
        number = ledger.last_grant(cap).number + 1
        if not ledger.allowance([cap]).spent:
            return None
        spent, unpriced = ledger.spent(cap), ledger.unpriced_tokens(cap)
        more = cap.budget if unpriced else replace(cap.budget, unpriced_tokens=None)
        prompt = (
            f"{subject} is spent: ${spent.cost_usd:.4f} and"
            f" {spent.input_tokens + spent.output_tokens:,} tokens so far."
            f" Approve to allow another {more}."
        )
        address = addresses.aside(cap.address, f"budget-{number}")
        question = Gate(address=address, id=step_id, prompt=prompt)
        if not await_decision(scope, question)["approved"]:
            return f"{subject} is spent, and more was refused"
        # Counted from here, or an overshoot could use it up before it began.
        choice = journal.put(
            Records.CHOICE, address, spent=asdict(spent), value=unpriced
        )
        by_then = usage_from_json(choice["spent"])
        # An earlier release did not count them.
        counted = cast(int, choice.get("value", 0))
        ledger.grant(cap, BudgetGrant(number, by_then, counted))
