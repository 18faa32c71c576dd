"""Find a request for changes that has come too late for a gate, but before the merge."""

from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.questions import QuestionThread
from squadron_gen.forge.values import Review


def late_objection(client: ForgeClient, number: int, commit: str) -> Review | None:
    """One of a person with write access, which they have not taken back."""
    if not (closed := QuestionThread(client, number, "").last_closed):
        return None
    verdicts = (each for each in client.reviews(number) if each.state != "commented")
    latest = {review.author: review for review in verdicts}
    for review in latest.values():
        is_late = review.submitted > closed and review.commit == commit
        is_no = review.state == "changes_requested"
        if is_late and is_no and client.may_write(review.author):
            return review
    return None
