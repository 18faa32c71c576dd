"""Find the runs behind a commit, and tell what each did, as JSON."""

from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap, maps_at, text_at
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.made_commits import runs_named_by
from squadron_gen.runs.audit.commits import AuditedCommit
from squadron_gen.runs.history import summary
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.summaries import read_audit, removed_runs_under
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting.audit_index import MADE, SEEN, runs_under
from squadron_gen.runtime.journal.help import TakenHelp, taken_helps
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session import evidence
from squadron_gen.runtime.session.evidence import Fact, sha256
from squadron_gen.runtime.session.outcome import moment
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED

# Of each kind of match. A nightly run may check one tree any number of times.
_MOST_RUNS = 10
# How a run bears on the commit, the strongest first.
_MATCHES = ("commit", "tree", "trailer", "seen")


def audit(client: SyncPrefectClient, commit: AuditedCommit) -> JsonMap:
    named = []
    for text in runs_named_by(commit.repository, commit.id):
        with suppress(ValueError):
            named.append(UUID(text))
    ids, has_more = list(named), False
    for kind in MADE, SEEN:
        key, most = kind + commit.tree, _MOST_RUNS + 1
        both = [*runs_under(client, key, most), *removed_runs_under(client, key, most)]
        listed = list(dict.fromkeys(both))
        ids += listed[:_MOST_RUNS]
        has_more |= len(listed) > _MOST_RUNS
    runs, missing = list[JsonMap](), list[Json]()
    for run_id in dict.fromkeys(ids):
        if record := _read_record(client, run_id):
            runs.append(held_to(record, commit, is_named=run_id in named))
        else:
            missing.append(str(run_id))
    if not runs:
        raise UserError(_not_found(commit, missing, str(client.api_url)))
    runs.sort(key=lambda run: _MATCHES.index(str(run["match"])))
    return {
        "commit": commit.id,
        "tree": commit.tree,
        "runs": list(runs),
        "hasOlderRuns": has_more,
        "missingRuns": missing,
    }


def _read_record(client: SyncPrefectClient, run_id: UUID) -> JsonMap | None:
    try:
        run = RunHandle(client, client.read_flow_run(run_id))
    except ObjectNotFound:
        return read_audit(client, run_id)
    if run.is_being_removed and (kept := read_audit(client, run_id)):
        return kept
    journal = run.blank_journal()
    journal.lenient = True
    return record_of(run, journal.refresh())


def record_of(run: RunHandle, journal: Journal) -> JsonMap:
    """All that an audit of any commit needs of the run. `gc` stores it."""
    about = summary(run, Launch.read(journal).pipeline, run.status())
    return about | recorded_in(journal)


def without_texts(value: Json) -> Json:
    """A record with only the hashes of its prompts, commands and questions."""
    if isinstance(value, list):
        return [without_texts(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() >= {"sha256", "text"}:
        return value | {"text": None}
    return {key: without_texts(each) for key, each in value.items()}


def _not_found(commit: AuditedCommit, missing: list[Json], server: str) -> str:
    if missing:
        return (
            f"{commit.id[:12]} leads to run {missing[0]}, which is not on the Prefect"
            f" server at {server}; set PREFECT_API_URL to the one that it ran on"
        )
    return (
        f"no run on the Prefect server at {server} made {commit.id[:12]}, or saw its"
        " files. A commit that was rebased or squashed onto newer work has another"
        " tree; audit the commit that it was made from"
    )


def describe_run(journal: Journal, commit: AuditedCommit, *, is_named: bool) -> JsonMap:
    return held_to(recorded_in(journal), commit, is_named=is_named)


def held_to(record: JsonMap, commit: AuditedCommit, *, is_named: bool) -> JsonMap:
    """The record, with how the run and each of its trees bear on the commit."""
    told = {key: value for key, value in record.items() if key != "commits"}
    for kind in "checks", "reviews", "approvals":
        told[kind] = [each | _compared(each, commit) for each in maps_at(record, kind)]
    return told | _match(maps_at(record, "commits"), commit, is_named=is_named)


def recorded_in(journal: Journal) -> JsonMap:
    """It needs neither transcripts nor outputs, but quotes the texts that are still there."""
    logs = evidence.read_logs(journal)
    texts = {
        sha256(text): text
        for log in logs
        for entry in log.entries
        if entry["kind"] in evidence.TEXT_KINDS and (text := entry.get("text"))
    }
    known = evidence.facts_from(journal, logs) | evidence.kept_facts(journal)
    facts = sorted(known.values(), key=lambda fact: fact["began"])
    agents = (f for f in facts if not f["is_check"] and _tells_of_work(f))
    launch = Launch.read(journal)
    return {
        "commits": [
            {"commit": name, "tree": tree, "step": step}
            for name, (tree, step) in evidence.made_commits(journal).items()
        ],
        "startedBy": launch.initiator,
        "isDeployed": bool(journal.every(Records.DEPLOYED)),
        "pipelineFiles": _pipelines(journal),
        "agents": [_agent(fact, texts) for fact in agents],
        "checks": [_check(fact, texts) for fact in facts if fact["is_check"]],
        "reviews": [_review(fact) for fact in facts if fact["review"]],
        "approvals": list(_approvals(journal)),
        "help": [_help(at, taken) for at, taken in taken_helps(journal)],
    }


def _match(made: list[JsonMap], commit: AuditedCommit, *, is_named: bool) -> JsonMap:
    for kind, wanted in ("commit", commit.id), ("tree", commit.tree):
        if found := next((each for each in made if each[kind] == wanted), None):
            about = {"madeCommit": found["commit"], "madeBy": found["step"]}
            return {"match": kind, **about}
    kind = "trailer" if is_named else "seen"
    return {"match": kind, "madeCommit": None, "madeBy": None}


def _pipelines(journal: Journal) -> list[Json]:
    """Each version that a pass ran, since a pipeline may be edited before a resume."""
    versions: dict[object, Json] = {}
    for record in journal.every(evidence.EVIDENCE):
        each = record["pipeline"]
        versions[each["sha256"], each["commit"]] = {
            "file": each["file"],
            "sha256": each["sha256"],
            "commit": each["commit"],
            "signers": each["signers"],
        }
    return list(versions.values())


def _head(fact: Fact) -> JsonMap:
    return {"step": fact["step"], "at": moment(fact["began"])}


def _texts(fact: Fact, texts: dict[str, str]) -> list[Json]:
    return [
        {"kind": kind, "sha256": digest, "text": texts.get(digest)}
        for kind, digest in fact["texts"]
    ]


def _tells_of_work(fact: Fact) -> bool:
    return bool(fact["models"] or fact["texts"] or "by_hand" in fact)


def _agent(fact: Fact, texts: dict[str, str]) -> Json:
    about: JsonMap = {"status": fact["status"], "models": list(fact["models"])}
    if "by_hand" in fact:
        about["byHand"] = {"by": fact["by_hand"]["by"]}
    return _head(fact) | about | {"prompts": _texts(fact, texts)}


def _help(at: float, taken: TakenHelp) -> Json:
    return {
        "step": taken.step,
        "at": moment(at),
        "kind": taken.kind,
        "by": taken.by,
        "approvedBy": taken.approved_by,
        "verifiedBy": taken.verified_by,
    }


def _check(fact: Fact, texts: dict[str, str]) -> Json:
    command = next(iter(_texts(fact, texts)), None)
    about: JsonMap = {"passed": fact["status"] == COMPLETED, "command": command}
    return _head(fact) | about | {"tree": fact["tree"]}


def _review(fact: Fact) -> Json:
    review = fact["review"]
    assert review
    about: JsonMap = {
        "template": review["template"],
        "verdict": review["verdict"],
        "score": review["score"],
        "files": list(review["files"]),
        "leftOut": dict(review["left_out"]),
    }
    return _head(fact) | about | {"tree": fact["tree"]}


def _approvals(journal: Journal) -> Iterator[Json]:
    trust = Trust.read(journal)
    for asked, decision in journal.pairs(Records.GATE, Records.DECISION):
        address, tree = asked["address"], asked.get("tree")
        # Such as a budget's question, which is about no files.
        if addresses.is_sub_address(address) and not tree:
            continue
        gate, signature = Gate.from_record(asked), decision.get("signature")
        proof = "signature" if trust.key_of(gate, decision) else None
        if pull := gate.pull_request:
            tree = pull.tree or None
        if gate.on_forge:
            proof = "forge" if "forge" in decision else None
        about: JsonMap = {
            "step": address,
            "at": moment(decision["at"]),
            "question": {"sha256": sha256(gate.prompt), "text": gate.prompt},
            "approved": decision["approved"],
            "by": decision.get("by"),
            "via": decision.get("via"),
            "comment": decision.get("comment"),
            "isCheckpoint": asked.get("is_checkpoint", False),
            "isWithdrawn": journal.get(Records.GATE, address) is not asked,
            "verifiedBy": proof,
            "pullRequest": pull.to_envelope() if pull else None,
            "answers": [
                {"by": each["login"], "userId": each["user_id"], "url": each["url"]}
                for each in decision.get("forge", ())
            ],
            "signed": trust.statement(gate, decision) if signature else None,
            "signature": signature,
        }
        yield about | {"tree": tree}


def _compared(item: JsonMap, commit: AuditedCommit) -> JsonMap:
    """`differsIn` is None where this clone does not have the other tree."""
    is_its_pull_request = text_at(item, "pullRequest.commit") == commit.id
    tree = commit.tree if is_its_pull_request else text_at(item, "tree") or None
    differing: list[str] | None = None
    if tree == commit.tree:
        differing = []
    elif tree:
        with suppress(UserError):
            differing = git.changed_paths(commit.repository, tree, commit.tree)
    return {"tree": tree, "isForThisTree": tree == commit.tree, "differsIn": differing}
