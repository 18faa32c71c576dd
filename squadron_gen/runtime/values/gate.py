"""A gate's question, and the values that it asks for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, TypedDict

from squadron_gen.common.values import Json, JsonMap, as_text, parse_number

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Field:
    """One field of a gate's `input`: a value that the approver gives."""

    name: str
    type: Literal["string", "number", "boolean", "select"] = "string"
    label: str | None = None
    description: str | None = None
    required: bool = True
    default: Json = None
    options: Sequence[str] | None = None
    validation: str | None = None

    def read(self, value: Json) -> Json:
        """The value to keep, or None for none. Raises ValueError with the reason."""
        if value is None or value == "":
            if self.default is None and self.required:
                raise ValueError(f'"{self.name}" is required')
            return self.default
        text, wanted = as_text(value), "text"
        if self.type == "number":
            if (number := parse_number(text)) is not None:
                return number
            wanted = "a number"
        elif self.type == "boolean":
            if text in _BOOLEANS:
                return _BOOLEANS[text]
            wanted = "true or false"
        elif self.type == "select":
            if text in (self.options or ()):
                return text
            wanted = f"one of {', '.join(self.options or ())}"
        elif isinstance(value, str):
            if self._matches(value):
                return value
            wanted = f"text that matches {self.validation}"
        raise ValueError(f'"{self.name}" must be {wanted}, not "{text}"')

    def _matches(self, text: str) -> bool:
        if not self.validation:
            return True
        # Unlike `re`, it can give up on an expression that backtracks without end.
        import regex

        # Python's "$" would let a final newline through.
        pattern = re.sub(r"(?<!\\)\$\Z", r"\\Z", self.validation)
        try:
            return bool(regex.search(pattern, text, timeout=1))
        except TimeoutError:
            raise ValueError(
                f'"{self.name}" could not be checked against {self.validation} in a second'
            ) from None

    def to_json(self) -> dict[str, Json]:
        """The keys are stored data: a gate's fingerprint and signature cover them."""
        data = {
            "name": self.name,
            "type": self.type,
            "label": self.label,
            "description": self.description,
            "required": self.required,
            "default": self.default,
            "options": self.options,
            "validation": self.validation,
        }
        return {key: value for key, value in data.items() if value is not None}


class FileData(TypedDict):
    path: str
    # "added", "deleted" or "modified".
    status: str
    # In lines. A binary file has neither.
    added: int | None
    removed: int | None


@dataclass(frozen=True, kw_only=True)
class ShownChange:
    """The files that a gate shows, with secrets masked. Its fields are stored data."""

    # Why there are none to show. With this, nothing else is set.
    obstacle: str = ""
    # The snapshot as the gate asked, and the one that it is compared with.
    tree: str = ""
    base: str = ""
    is_since_yes: bool = False
    # That of the change, under which its whole patch is stored.
    digest: str = ""
    # The first of `count` files. The lines are those of all.
    files: Sequence[FileData] = ()
    count: int = 0
    added: int = 0
    removed: int = 0
    # The start of the patch, and the page that has more of it.
    excerpt: str = ""
    is_cut: bool = False
    url: str = ""

    def to_envelope(self) -> Json:
        files: list[Any] = list(self.files)
        more = {"omitted": self.count - len(files)} if self.count > len(files) else {}
        return None if self.obstacle else {"tree": self.tree, "files": files, **more}


@dataclass(frozen=True, kw_only=True)
class GatedPullRequest:
    """The pull request that a gate asks on. Its fields are stored data."""

    number: int
    url: str
    branch: str
    base: str
    commit: str
    # Empty unless the run made the commit.
    tree: str
    # How many people have to say yes.
    approvals: int

    def to_envelope(self) -> JsonMap:
        keys = ("number", "url", "base", "commit", "approvals")
        return {key: getattr(self, key) for key in keys}


@dataclass(frozen=True, kw_only=True)
class GatedIssue:
    """The issue or pull request on which a run asks a question of its own. Stored data."""

    number: int
    url: str
    # Whether the run opened it for this question, and so closes it.
    is_for_question: bool = False


@dataclass(frozen=True, kw_only=True)
class Gate:
    """A question that has been put. It is fixed from then on."""

    address: str
    id: str
    prompt: str
    preview: Json = None
    items: Json = None
    input_fields: Sequence[Field] = ()
    approvers: Sequence[str] = ()
    required_approvers: Sequence[str] = ()
    allow_self_approval: bool = True
    deadline: float | None = None
    # The seconds after which people are told of it again, and again.
    remind: float | None = None
    token: str = ""
    # None in a gate that is not about the run's work, such as a budget's.
    changes: ShownChange | None = None
    # The checks and reviews so far, each with its `step`, `kind` and `verdict`.
    checks: Sequence[JsonMap] = ()
    # In a gate that asks again, what is not as it was.
    differs: str = ""
    # With this, a yes comes only from the forge, which shows the change too.
    pull_request: GatedPullRequest | None = None
    # The first of the files that the run has changed, and that its commit lacks.
    left_out: str = ""
    # Whether the run raised it itself, and gave it the rules of the pipeline's gates.
    has_borrowed_rules: bool = False
    # With this, a yes comes only from a comment there, and is about no commit.
    issue: GatedIssue | None = None

    @property
    def on_forge(self) -> GatedPullRequest | GatedIssue | None:
        """Where it asks, if only the forge can give its yes."""
        return self.pull_request or self.issue

    @property
    def short_id(self) -> str:
        return self.token[-8:]

    @property
    def allowed_names(self) -> Sequence[str]:
        """Who may approve. With none, anyone may."""
        return self.required_approvers or self.approvers

    def shown(self) -> dict[str, Json]:
        """What the approver sees, under the envelope's names."""
        pull = self.pull_request
        optional = {
            "preview": self.preview,
            "items": self.items,
            "inputFields": [each.to_json() for each in self.input_fields] or None,
            "requiredApprovers": list(self.required_approvers) or None,
            "changes": self.changes.to_envelope() if self.changes else None,
            "checks": list(self.checks) or None,
            "differs": self.differs or None,
            "pullRequest": pull.to_envelope() if pull else None,
            "answerAt": self.issue.url if self.issue else None,
        }
        return {"prompt": self.prompt} | {
            k: v for k, v in optional.items() if v is not None
        }

    def to_json(self) -> dict[str, Json]:
        return {key: value for key, value in asdict(self).items() if key != "address"}

    @classmethod
    def from_record(cls, record: Mapping[str, object]) -> "Gate":
        stored: dict[str, Any] = dict(record)
        stored["input_fields"] = [Field(**each) for each in stored["input_fields"]]
        if changes := stored.get("changes"):
            stored["changes"] = ShownChange(**changes)
        if pull := stored.get("pull_request"):
            stored["pull_request"] = GatedPullRequest(**pull)
        if issue := stored.get("issue"):
            stored["issue"] = GatedIssue(**issue)
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def has_expired(self, at: float) -> bool:
        return self.deadline is not None and at > self.deadline
