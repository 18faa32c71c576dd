"""Ask a person for more, once a budget is spent."""

from dataclasses import asdict

from squadron_gen.runtime import addresses
from squadron_gen.runtime.budget import BudgetGrant, Cap
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.decisions import await_decision
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.result import usage_from_json
from squadron_gen.runtime.scope import Scope


def budget_refusal(scope: Scope, step_id: str, cap: Cap) -> str | None:
    """While the budget is spent, every branch under it waits at the same gate."""
    ledger, journal = scope.session.link.ledger, scope.session.journal
    subject = f'The budget of "{cap.address}"' if cap.address else "The budget"
    while True:
        number = ledger.last_grant(cap).number + 1
        if not ledger.allowance([cap]).spent:
            return None
        spent = ledger.spent(cap)
        prompt = (
            f"{subject} is spent: ${spent.cost_usd:.4f} and"
            f" {spent.input_tokens + spent.output_tokens:,} tokens so far."
            f" Approve to allow another {cap.budget}."
        )
        address = addresses.aside(cap.address, f"budget-{number}")
        question = Gate(address=address, id=step_id, prompt=prompt)
        if not await_decision(scope, question)["approved"]:
            return f"{subject} is spent, and more was refused"
        # Counted from here, or an overshoot could use it up before it began.
        choice = journal.put(Records.CHOICE, address, spent=asdict(spent))
        ledger.grant(cap, BudgetGrant(number, usage_from_json(choice["spent"])))
