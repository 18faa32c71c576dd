"""The plain values that pass from one step to a later one."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from squadron_gen.common.values import Json
from squadron_gen.lifecycle.reviews.verdicts import Thresholds, Verdict

# For a dataclass that pydantic stores, since it cannot follow the recursive alias.
if TYPE_CHECKING:
    JsonField: TypeAlias = Json
else:
    JsonField = Any

Severity = Literal["pass", "note", "concern", "fail"]
UNVERIFIED = "unverified"


@dataclass(frozen=True)
class Finding:
    """One thing that a reviewer reported. `id` is its position, so it is per review."""

    id: str
    severity: Severity
    summary: str
    category: str = "uncategorized"
    location: str = UNVERIFIED
    description: str = ""

    @property
    def blocks(self) -> bool:
        return self.severity in ("concern", "fail")

    @property
    def path(self) -> str | None:
        """The file that the location names."""
        if self.location == UNVERIFIED:
            return None
        path = self.location.partition("#")[0].partition(":")[0]
        return path.strip().removeprefix("./")

    @property
    def headline(self) -> str:
        place = "" if self.path is None else f" ({self.location})"
        return f"[{self.severity.upper()}] {self.summary}{place}"


def numbered(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The findings with ids F001, F002 and so on."""
    return tuple(replace(each, id=f"F{n:03}") for n, each in enumerate(findings, 1))


@dataclass(frozen=True, kw_only=True)
class Review:
    """A finished review. Paths are relative to the project folder."""

    template: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    summary: str = ""
    score: float | None = None
    criteria: dict[str, float] = field(default_factory=dict)
    thresholds: Thresholds | None = None
    model: str | None = None
    # What was reviewed, and what it was held to.
    documents: tuple[str, ...] = ()
    against: tuple[str, ...] = ()
    # The review file, if any, the number that its name starts with, and its revision.
    file: str | None = None
    index: int = 0
    revision: int | None = None
    # HEAD at the time and, in a loop, a git tree of the files as the reviewer saw them.
    sha: str | None = None
    tree: str | None = None
    # Git's pathspecs, from the top of the checkout, for the files that it judged.
    subject: tuple[str, ...] = ()
    # The tree that the reviewer read: a snapshot, or the end of a range of commits.
    seen: str | None = None
    # What it was compared with, if the review was of a change.
    base: str | None = None
    # By path, what of the change the reviewer was not shown, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    # A reply that gave no verdict, where there is no file to keep it.
    unread_reply: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class HistoryEntry:
    """One finished action of a step. `text` is a dispatch's reply or a summary."""

    step: str
    kind: str
    succeeded: bool = True
    verdict: Verdict | None = None
    text: str = ""
    review: Review | None = None


@dataclass(frozen=True)
class History:
    """The actions of a run so far, oldest first."""

    actions: tuple[HistoryEntry, ...] = ()

    @property
    def last_verdict(self) -> Verdict | None:
        return next((a.verdict for a in reversed(self.actions) if a.verdict), None)

    @property
    def last_review(self) -> Review | None:
        return next((a.review for a in reversed(self.actions) if a.review), None)


@dataclass(frozen=True)
class Slice:
    """An entry of a slice plan, and the documents that exist for it."""

    index: int
    name: str
    slug: str
    status: str
    project: str
    description: str = ""
    plan: str | None = None
    architecture: str | None = None
    design_file: str | None = None
    task_files: tuple[str, ...] = ()
