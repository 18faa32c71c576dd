"""Tell where a run has already been under the defaults of an earlier release.

A condition or a transform leaves no record. A replay has to work it out as it was worked
out then, or the finished steps after it would look changed.
"""

from typing import TYPE_CHECKING

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime import addresses
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.outcome import last_ending

if TYPE_CHECKING:
    from squadron_gen.runtime.scope import Scope


def follows_earlier_rules(scope: "Scope") -> bool:
    """Ask only where the rules differ: a no is journaled, so that later passes agree."""
    journal = scope.session.journal
    if scope.session.launch.edition > FIRST_EDITION:
        return False
    point = scope.last.address if scope.last else scope.path
    mark = addresses.aside(point, "new-rules")
    if journal.get(Records.CHOICE, mark):
        return False
    if _was_passed(scope):
        return True
    journal.put(Records.CHOICE, mark)
    return False


def _was_passed(scope: "Scope") -> bool:
    session = scope.session
    # A provisional record may lie beyond work that has just been redone.
    if scope.replaying and not session.backlog.provisional:
        return True
    ending = last_ending(session.journal)
    if not ending or scope.prior_work.latest > ending["at"]:
        return False
    if scope.last:
        return scope.last.address in session.seen
    return any(address.startswith(scope.path) for address in session.seen)
