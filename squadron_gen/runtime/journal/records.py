"""The kinds of record in a journal, and the shape of each. All of it is stored data.

A key that is not required is one that an earlier release did not write.
"""

from dataclasses import asdict
from typing import (
    Any,
    Generic,
    NotRequired,
    Required,
    TypeAlias,
    TypedDict,
    TypeVar,
    cast,
    final,
)

from squadron_gen.agents.protocol import MESSAGE, Turn, Usage
from squadron_gen.common.values import ABSENT, Json, JsonMap, as_printed, json_or_text
from squadron_gen.runtime.values.result import CommandData, Result

# The keys that a paused step's progress has beside the agent's own: the calls whose
# results the agent has yet to get, and the call to make in place of asking the agent.
_ANSWERED, _APPROVED = "answered", "approved"


class PendingCall(TypedDict):
    # The name of the tool's declaration, and the name that the agent called.
    source: str
    tool: str
    arguments: JsonMap


class AnsweredCall(PendingCall):
    text: str
    is_error: bool


def answered_in(progress: Any) -> list[AnsweredCall]:
    return list((progress or {}).get(_ANSWERED, ()))


def with_answered(progress: Any, calls: list[AnsweredCall]) -> Any:
    return {**(progress or {}), _ANSWERED: calls} if calls else progress


def with_message(progress: Any, message: str) -> Any:
    """The progress with which a failed agent goes on, and is told this."""
    return {**progress, MESSAGE: message} if progress and message else progress


def approved_in(progress: Any) -> PendingCall | None:
    call: PendingCall | None = (progress or {}).get(_APPROVED)
    return call


def approving(call: PendingCall) -> Any:
    """The progress with which a task makes this call, and does nothing else."""
    return {_APPROVED: call}


class Record(TypedDict):
    format: int
    kind: str
    # Tells one write from another.
    nonce: str
    at: float


class Addressed(Record):
    address: str


class Numbered(Record):
    address: int


class UsageData(TypedDict, total=False):
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unpriced: list[str]


class TurnData(TypedDict):
    adapter: str
    prompt: str
    reply: str
    state: Json


class Entry(CommandData, total=False):
    """One thing in a transcript. docs/reference/logs.md has the keys of each kind."""

    kind: Required[str]
    at: float
    number: int
    adapter: str
    model: str | None
    tool: str
    call_id: str
    is_error: bool
    # It is the last of its stream that was kept, and more followed.
    is_cut: bool
    status: str
    error: str
    reply: str
    # The execution's, up to here.
    usage: UsageData


class ResultData(TypedDict, total=False):
    status: str
    output: Json
    stdout: str
    stderr: str
    exit_code: int
    error: str
    duration: int
    child_session_key: str
    model: str
    # The output is not stored twice. Without `as_printed`, its numbers were respelled.
    output_is_stdout: bool
    as_printed: bool
    margins: list[str]
    usage: UsageData
    notes: dict[str, Json]
    turn: TurnData
    command: CommandData


class CheckoutData(TypedDict):
    folder: str | None
    branches: dict[str, str]


class CheckData(TypedDict):
    # The same for every run of one command, in one folder and environment.
    key: str
    # By `path_key`, the id of each file that it changed, and which are its reports.
    wrote: dict[str, str | None]
    reports: list[str]


@final
class StepRecord(Addressed):
    id: str
    type: str
    fingerprint: str
    result: ResultData
    checkout: NotRequired[CheckoutData]
    task_run: NotRequired[str | None]
    execution: NotRequired[str | None]
    # Whatever it did to the run's clone is on the remote.
    is_saved: NotRequired[bool]
    # The checkout that it may have written in, as `snapshot` records name it.
    root: NotRequired[str]
    # A snapshot: after an agent or a check, and before a review.
    tree: NotRequired[str]
    # The snapshot before an agent.
    tree_before: NotRequired[str]
    # HEAD after an agent, and before it.
    head: NotRequired[str | None]
    head_before: NotRequired[str | None]
    # Squadron's own files that it wrote, which are no part of the run's change.
    wrote: NotRequired[list[str]]
    check: NotRequired[CheckData]
    # By commit, the tree of each that was made in its checkout while it ran.
    commits: NotRequired[dict[str, str]]
    # It changed the files or committed, while later steps had records from before it.
    outdates_later: NotRequired[bool]
    # A person did it, in place of its agent. It has their name under "by".
    by_hand: NotRequired[dict[str, str | None]]
    # They gave no output, and may yet give one.
    lacks_output: NotRequired[bool]
    # A person's help for it was rejected, so its agent was not called.
    help_refused: NotRequired[bool]
    # For an agent that failed: whether its notes have its conversation, and its bounds.
    can_continue: NotRequired[bool]
    writes: NotRequired[Json]
    # The sources of untrusted text that this conversation may hold.
    sources: NotRequired[list[str]]


class SnapshotRecord(Numbered, total=False):
    # The checkout: its path from the run's folder, or the name of a worktree.
    root: Required[str]
    # "start", "agent" after one that edited, "rest" as a pass ends, "resume" after a
    # pause or a wait, or "busy" for what changed under a gate while other steps ran.
    moment: Required[str]
    # None if git could take none, and `obstacle` then says why.
    tree: Required[str | None]
    obstacle: str
    # At the start: the rest of a `RunStart`.
    commit: str | None
    began: float
    is_crowded: bool
    only_staged: list[str]
    # The files that Squadron's output was redirected to.
    outputs: list[str]
    # What the agent at `step` edited, or anyone while the run was at rest: by `path_key`,
    # the id of each file's new content.
    edited: dict[str, str | None]
    step: str
    # At rest: when a step last ended that may have written, and the digest under
    # which the patch of the run's change is stored. With no change, that is None.
    written_at: float
    patch: str | None


@final
class ContainerRecord(Addressed):
    id: str
    type: str
    status: str
    duration: int
    timed_out: bool
    refused: list[str]
    waited: list[str]


@final
class GateRecord(Addressed):
    """It has the other fields of a `Gate` too."""

    id: str
    prompt: str
    token: str
    fingerprint: str
    approvers: list[str]
    required_approvers: list[str]
    allow_self_approval: bool
    checkout: NotRequired[CheckoutData]
    covers: NotRequired[str]
    # The message of each open problem that it listed, by key.
    problems: NotRequired[dict[str, str]]
    preview: NotRequired[Json]
    version: NotRequired[str]
    # The snapshot that it showed, of which checkout, and when that was taken.
    tree: NotRequired[str]
    root: NotRequired[str]
    taken: NotRequired[float]
    # A checkpoint's yes lets work go on. It does not approve what is to ship.
    is_checkpoint: NotRequired[bool]
    # A hash of each variable that the question or the steps behind it read.
    variables: NotRequired[dict[str, str]]
    pull_request: NotRequired[JsonMap | None]
    issue: NotRequired[JsonMap | None]


class ForgeAnswerData(TypedDict):
    login: str
    user_id: int
    # "review" or "comment".
    kind: str
    url: str


class Decision(TypedDict):
    approved: bool
    by: str | None
    input: NotRequired[dict[str, Json] | None]
    comment: NotRequired[str]
    reason: NotRequired[str]
    signature: NotRequired[str]
    # The answers that the run verified with the forge. `by` then lists their logins.
    forge: NotRequired[list[ForgeAnswerData]]
    # Only a test's decision has these.
    validationErrors: NotRequired[list[str]]


class DecisionRecord(Addressed, Decision):
    via: str
    # The snapshot that its gate showed.
    tree: NotRequired[str]


class TimedDecision(Decision):
    """As a session gives it, with or without a record."""

    at: float


class LimitData(TypedDict):
    until: float
    # The output tokens of the whole run by then.
    run_tokens: int


class SpendRecord(Addressed):
    fingerprint: str
    result: ResultData
    progress: Json
    start: int | None
    # The tool call that waits for a person, and the attempts that had failed by then.
    call: NotRequired[PendingCall]
    failures: NotRequired[int]
    # The provider's usage limit that it stopped at.
    limit: NotRequired[LimitData]
    # The sources of untrusted text that its conversation may hold.
    sources: NotRequired[list[str]]
    execution: NotRequired[str | None]


class StartRecord(Addressed):
    # For a tool call: a hash of its step, its tool and its arguments.
    call: NotRequired[str]


class MeterRecord(Addressed):
    """What an execution has spent so far. It counts until a `step` or `spend` names it."""

    step: str
    execution: str
    driver: int
    usage: UsageData
    # The tool that it called last.
    tool: str | None


class BatchRecord(Numbered):
    """A part of a transcript."""

    step: str
    execution: str
    driver: int
    type: str
    began: float
    # Missing where result storage is out of reach.
    entries: NotRequired[list[Entry]]


class HoldRecord(Addressed):
    error: str


class ChoiceRecord(Addressed, total=False):
    value: Json
    spent: UsageData
    # With the result of a tool call that waited.
    checkout: CheckoutData
    result: ResultData


class VersionRecord(Addressed):
    code: str
    guards: str
    files: dict[str, str]
    # It has one of these.
    sources: NotRequired[dict[str, str]]
    module: NotRequired[str]


class MoveRecord(Numbered):
    paths: dict[str, str]


class VoidRecord(Numbered):
    addresses: list[str]


class AcceptRecord(Numbered):
    keys: list[str]


class DriverRecord(Numbered):
    host: str
    pid: int
    started: float
    # The id of its machine, since a host's name is neither unique nor lasting.
    machine: NotRequired[str | None]
    # The claim of `squadron gc`.
    removes: NotRequired[bool]


class BeatRecord(Addressed):
    driver: int


class Ending(TypedDict):
    """What a pass came to."""

    status: str
    error: str | None
    duration: int
    output: str | None
    # Each step's address, id, kind and result.
    rows: list[tuple[str, str, str, ResultData]]
    steps: dict[str, str]
    waiting: list[str]
    redo: list[str]
    saved_work: NotRequired[str | None]
    problems: NotRequired[list[dict[str, Json]]]
    wakes_at: NotRequired[float | None]
    stopped_after: NotRequired[str | None]
    # The `step` and `message` of the `stop` that ended the run. Empty if none did.
    stopped: NotRequired[dict[str, str]]
    confirmed: NotRequired[list[str]]


class EndRecord(Numbered, total=False):
    """A driver's release. That of one which came to an outcome is an `OutcomeRecord`."""

    status: str
    cut_off: bool
    confirmed: list[str]


class OutcomeRecord(Numbered, Ending):
    pass


class TrustRecord(Numbered):
    run: str
    signers: str
    unattended: bool


class StarterRecord(Numbered):
    by: str
    signature: str


class DeployedRecord(Numbered):
    environment: NotRequired[str | None]


class ConsentRecord(Numbered):
    turn: int
    accept: bool
    force: bool
    flagged: NotRequired[bool]


class WakeupRecord(Numbered):
    id: str


class CommitRecord(Numbered):
    commit: str
    prefix: str
    module: str
    source: str | None
    accepted: str | None


class BaseRecord(Numbered):
    branch: str | None
    commit: str


class FilesState(TypedDict):
    """A clone's own checkout, or a worktree of it."""

    head: str
    branch: str | None
    index: str
    files: str


class WorktreeState(FilesState):
    # From the state folder.
    folder: str
    # The branch that the run made it for.
    made_for: str


class CloneState(FilesState):
    commits: list[str]
    trees: list[str]
    refs: dict[str, str]
    stash: list[str]
    tags: list[str]
    tracking: list[list[str]]
    worktrees: NotRequired[list[WorktreeState]]


class SavedRecord(Numbered):
    state: CloneState | None
    commit: str | None
    covers: list[str]
    # For each exposure, hashes of the paths that its writers have written.
    written: NotRequired[dict[str, list[str]]]


class FolderRecord(Numbered):
    host: str
    contents: str | None
    # As in a `saved` record, and the state folder that has the paths themselves.
    written: NotRequired[dict[str, list[str]]]
    state_folder: NotRequired[str]


WorkRecord: TypeAlias = StepRecord | ContainerRecord | GateRecord
R_co = TypeVar("R_co", bound=Record, covariant=True)


class Kind(str, Generic[R_co]):
    """The name of a kind of record, which tells mypy its shape."""


class Records:
    """The kinds of record. The reference lists each with its comment."""

    # The pipeline, its arguments, its folder and who started it.
    RUN = Kind[Numbered]("run")
    # The new paths after `resume --cwd`.
    MOVE = Kind[MoveRecord]("move")
    # A leaf's fingerprint, result and Prefect task run. `checkout` is how it left the
    # checkout, and `is_saved` is whether that is on the remote. A failed agent's record
    # has its conversation, and `by_hand` marks work that a person did.
    STEP = Kind[StepRecord]("step")
    # The status and duration of one attempt, and the steps that it refused or left
    # waiting.
    CONTAINER = Kind[ContainerRecord]("container")
    # The question as it was asked, with its token, deadline, `checkout` and `version`.
    # `covers` is a hash of the work before it. It also has the `problems`, the `tree` and
    # the `changes` that it showed, and hashes of its `variables`.
    GATE = Kind[GateRecord]("gate")
    # The one answer to a gate.
    DECISION = Kind[DecisionRecord]("decision")
    # A checkout's tree, with the files that were `edited`. It is taken at the run's
    # `start`, after an `agent`, at `rest` after a pass, or at a `resume`. `busy` has what
    # changed under a gate while other steps ran.
    SNAPSHOT = Kind[SnapshotRecord]("snapshot")
    # The pipeline files, or the module, that asked a gate.
    VERSION = Kind[VersionRecord]("version")
    # A value that could differ next time, such as `$env` or `$run` read outside a task,
    # the start of a `wait`, or that an event has been sent. Others say that a `finally`
    # is due and which end it ran for, what `resume --continue` or `--done` gave a failed
    # agent, and how much of the run's cost its deployment has counted. `choices.py` has a
    # function for each meaning.
    CHOICE = Kind[ChoiceRecord]("choice")
    # The objection of an event action that wants a person.
    HOLD = Kind[HoldRecord]("hold")
    # A step may have been cut off. The pass after a crash writes this. It also marks that
    # a confirmed tool call has begun.
    START = Kind[StartRecord]("start")
    # The usage and progress of a step that was stopped, and the tool call or usage
    # `limit` that stopped it. A later stop holds only the difference in its progress.
    SPEND = Kind[SpendRecord]("spend")
    # What one execution had spent at first, and the keys of its transcript, whose batches
    # have the later readings. It counts until a `step` or `spend` names that execution.
    METER = Kind[MeterRecord]("meter")
    # Addresses to do again. Each gets a new generation.
    VOID = Kind[VoidRecord]("void")
    # Records that are reused if they still fit, and otherwise redone without asking. This
    # lasts until an `end` confirms them.
    ACCEPT = Kind[AcceptRecord]("accept")
    # A driver's claim on the run.
    DRIVER = Kind[DriverRecord]("driver")
    # A driver's heartbeat.
    BEAT = Kind[BeatRecord]("beat")
    # A driver's release of the run, with the outcome.
    END = Kind[EndRecord]("end")
    # Number 1 says that the run is cancelled, so a pass may do only its `finally`. Number
    # 2 says that `finally` is over, or was skipped.
    CANCEL = Kind[Numbered]("cancel")
    # The signers, for commands that do not have the pipeline.
    TRUST = Kind[TrustRecord]("trust")
    # The signature of whoever started the run.
    STARTER = Kind[StarterRecord]("starter")
    # A gate whose Prefect event has been sent.
    NOTICE = Kind[Addressed]("notice")
    # Workers run this run. The record has its environment.
    DEPLOYED = Kind[DeployedRecord]("deployed")
    # `--accept-changes`, `--force` or `--flagged`, for a worker's next pass.
    CONSENT = Kind[ConsentRecord]("consent")
    # The run that wakes this one at a deadline or after a `wait`.
    ALARM = Kind[WakeupRecord]("alarm")
    # The commit that a deployed run's passes use from then on.
    COMMIT = Kind[CommitRecord]("commit")
    # The commit that a clone starts at.
    BASE = Kind[BaseRecord]("base")
    # One pass that had a clone.
    CLONE = Kind[Numbered]("clone")
    # The saved state of the clone, and the steps that it covers besides those marked
    # `is_saved`.
    SAVED = Kind[SavedRecord]("saved")
    # What a fixed directory held.
    FOLDER = Kind[FolderRecord]("folder")


# The kinds that say what the pipeline did, and that a replay has to meet again.
WORK: tuple[Kind[WorkRecord], ...] = (Records.STEP, Records.CONTAINER, Records.GATE)


_STORED = (
    "status",
    "output",
    "stdout",
    "stderr",
    "exit_code",
    "error",
    "duration",
    "child_session_key",
    "model",
)


def result_to_json(result: Result) -> ResultData:
    data = {name: v for name in _STORED if (v := getattr(result, name)) is not ABSENT}
    if (
        "output" in data
        and "stdout" in data
        and data["output"] == json_or_text(data["stdout"])
    ):
        del data["output"]
        data |= {"output_is_stdout": True, "as_printed": True}
    if any(result.margins):
        data["margins"] = list(result.margins)
    if result.usage != Usage():
        data["usage"] = asdict(result.usage)
    if result.notes:
        data["notes"] = dict(result.notes)
    if result.turn:
        data["turn"] = asdict(result.turn)
    if result.command:
        data["command"] = result.command
    return cast(ResultData, data)


def result_from_json(data: ResultData) -> Result:
    output = data.get("output", ABSENT)
    if data.get("output_is_stdout"):
        read = as_printed if data.get("as_printed") else json_or_text
        output = read(data["stdout"])
    before, after = data.get("margins", ("", ""))
    return Result(
        data.get("status", ABSENT),
        output,
        data.get("stdout", ABSENT),
        data.get("stderr", ABSENT),
        data.get("exit_code", ABSENT),
        data.get("error", ABSENT),
        data.get("duration", ABSENT),
        data.get("child_session_key", ABSENT),
        data.get("model", ABSENT),
        usage_from_json(data.get("usage", {})),
        Turn(**data["turn"]) if "turn" in data else None,
        data.get("notes", {}),
        margins=(before, after),
    )


def usage_to_json(usage: Usage) -> UsageData:
    return cast(UsageData, asdict(usage))


def usage_from_json(data: UsageData) -> Usage:
    return Usage(
        data.get("input_tokens", 0),
        data.get("output_tokens", 0),
        data.get("cost_usd", 0.0),
        tuple(data.get("unpriced", ())),
    )
