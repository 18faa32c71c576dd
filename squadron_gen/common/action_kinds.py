"""The kinds of action that a task can carry out, and the facts about each."""

from enum import Flag, StrEnum, auto
from typing import Self


class Trait(Flag):
    NONE = 0
    CALLS_MODEL = auto()
    # Its result depends on the conversation so far.
    CONVERSES = auto()
    JUDGES = auto()
    # It may change files.
    WRITES = auto()
    # It sets an agent to work, which may edit unless its permissions say otherwise.
    WORKS = auto()
    COMMITS = auto()
    SWITCHES = auto()
    # It knows which git branches it can work from, and a person may have merged by hand.
    CHECKS_BRANCH = auto()
    # A container runs it for itself, and no step asks for it.
    INTERNAL = auto()
    # It only works on earlier results, so a test lets it.
    PURE = auto()
    # It runs the project's own code if anything, so an integration test lets it.
    COMMAND = auto()
    # It pushes, opens a pull request or merges, whatever its settings are.
    SHIPS = auto()
    # It talks to the forge.
    FORGE = auto()
    # The flow lets time pass before its task begins.
    WAITS = auto()


_AGENT = Trait.CALLS_MODEL | Trait.WORKS | Trait.WRITES
_REVIEWER = Trait.CALLS_MODEL | Trait.JUDGES | Trait.WRITES
_GIT = Trait.WRITES | Trait.COMMITS | Trait.CHECKS_BRANCH


class ActionKind(StrEnum):
    """The values are stored data: journals and addresses hold them.

    `methods` are those of `Step` that ask for it, and `mock_group` is the key of
    `mocks` under which a test answers for it.
    """

    methods: list[str]
    mock_group: str
    traits: Trait

    def __new__(
        cls,
        value: str,
        methods: str = "",
        mock_group: str = "",
        traits: Trait = Trait.NONE,
    ) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.methods = value, methods.split()
        kind.mock_group, kind.traits = mock_group, traits
        return kind

    RUN = "run", "shell", "run", Trait.COMMAND | Trait.WRITES
    WAIT = "wait", "wait poll", "run", Trait.COMMAND | Trait.WAITS
    PYTHON = "python", "python", "python", Trait.COMMAND | Trait.WRITES
    SPAWN = "spawn", "ask", "spawn", _AGENT
    DISPATCH = "dispatch", "dispatch", "dispatch", _AGENT | Trait.CONVERSES
    PHASE = "phase", "phase", "dispatch", _AGENT | Trait.CONVERSES
    RESOLVE = "resolve", "resolve", "dispatch", _AGENT | Trait.CONVERSES
    REVIEW = "review", "review", "review", _REVIEWER
    FINDINGS_ADDRESSED = "findings-addressed", "findings_addressed", "review", _REVIEWER
    MOST_SEVERE = "most-severe", "most_severe", "", Trait.JUDGES | Trait.PURE
    SUMMARY = (
        "summary",
        "summary",
        "summary",
        Trait.CALLS_MODEL | Trait.CONVERSES | Trait.WRITES,
    )
    COMPACT = "compact", "compact", "summary", Trait.CALLS_MODEL | Trait.CONVERSES
    RESTORE = "restore", "restore", "", Trait.PURE
    COMMIT = (
        "commit",
        "commit commit_phase commit_round",
        "commit",
        Trait.WRITES | Trait.COMMITS,
    )
    DEVLOG = "devlog", "devlog", "", Trait.WRITES
    ENTER = "enter", "enter_branch", "commit", _GIT | Trait.SWITCHES
    CHECK_TASKS = "check-tasks", "check_tasks", "", Trait.CHECKS_BRANCH
    MERGE = "merge", "merge_branch", "commit", _GIT | Trait.SWITCHES | Trait.SHIPS
    SQUASH = "squash", "squash", "commit", _GIT
    ISSUE = "issue", "issue issues", "forge", Trait.FORGE
    PULL_REQUEST = (
        "pull-request",
        "pull_request",
        "forge",
        _GIT | Trait.SWITCHES | Trait.FORGE | Trait.SHIPS,
    )
    CHECKS = "checks", "wait_for_checks", "run", Trait.FORGE | Trait.WAITS
    MERGE_PULL_REQUEST = (
        "merge-pull-request",
        "merge_pull_request",
        "forge",
        Trait.FORGE | Trait.SHIPS,
    )
    COMMENT = "comment", "comment", "forge", Trait.FORGE
    SOURCE = "source", "items", "each", Trait.INTERNAL
    DRAW = "draw", "draw", "each", Trait.INTERNAL
    REPORT = "report", "", "", Trait.INTERNAL
    SET_ASIDE = "set-aside", "", "", Trait.INTERNAL | Trait.WRITES
    WORKTREE = "worktree", "", "", Trait.INTERNAL | Trait.WRITES

    def has(self, traits: Trait) -> bool:
        """Whether it has any of them."""
        return bool(self.traits & traits)


KIND_OF_METHOD = {method: kind for kind in ActionKind for method in kind.methods}
