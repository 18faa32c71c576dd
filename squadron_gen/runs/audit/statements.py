"""Write an audit as an in-toto Statement, and check one with no server."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_map,
    dig,
    json_or_text,
    list_at,
    map_at,
    maps_at,
    text_at,
)
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.default_branch import default_branch, tips_of
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runs.audit.commits import AuditedCommit, damaged_file, find_commit
from squadron_gen.runtime.approvals import signatures

_STATEMENT = "https://in-toto.io/Statement/v1"
_PREDICATE = "urn:squadron-gen:audit:v1"
# The words of prompts, commands and questions; and what only one clone could tell.
_NOT_EXPORTED = ("text", "differsIn")


def statement_of(report: JsonMap) -> JsonMap:
    digest: JsonMap = {"gitCommit": report["commit"], "gitTree": report["tree"]}
    predicate = {
        k: _exported(v) for k, v in report.items() if k not in ("commit", "tree")
    }
    statement: JsonMap = {
        "_type": _STATEMENT,
        "subject": [{"name": report["commit"], "digest": digest}],
        "predicateType": _PREDICATE,
        "predicate": predicate,
    }
    predicate["checksum"] = checksum(statement)
    return statement


def _exported(value: Json) -> Json:
    if isinstance(value, list):
        return [_exported(each) for each in value]
    if not isinstance(value, dict):
        return value
    # The keys under `leftOut` are the names of files.
    return {
        key: each if key == "leftOut" else _exported(each)
        for key, each in value.items()
        if key not in _NOT_EXPORTED
    }


def checksum(statement: JsonMap) -> str:
    """It shows damage. It shows no forgery, since anyone can work it out again."""
    predicate = {**map_at(statement, "predicate"), "checksum": None}
    text = json.dumps({**statement, "predicate": predicate}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass
class Verification:
    """Sentences, by what the repository and the signers make of them."""

    commit: AuditedCommit
    proven: list[str] = field(default_factory=list)
    unproven: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    # Those whose signature proves a yes to this very tree.
    approved_by: list[str] = field(default_factory=list)

    def to_json(self) -> JsonMap:
        return {
            "isValid": not self.faults,
            "commit": self.commit.id,
            "tree": self.commit.tree,
            "approvedBy": [] if self.faults else list(dict.fromkeys(self.approved_by)),
            "proven": list(self.proven),
            "notProven": list(self.unproven),
            "faults": list(self.faults),
        }


def verify(
    repository: Workspace, file: Path, name: str | None, signers_file: Path | None
) -> Verification:
    """Against the commit with this `name`, or else the one that the statement names."""
    statement = _read(file)
    digest = map_at(maps_at(statement, "subject")[0], "digest")
    stated = text_at(digest, "gitCommit")
    found = Verification(find_commit(repository, name or stated))
    if text_at(statement, "predicate.checksum") != checksum(statement):
        found.faults.append(f"{file} has been altered: its checksum does not fit")
    _check_tree(found, text_at(digest, "gitTree"))
    for run in maps_at(statement, "predicate.runs"):
        for kind in "checks", "reviews", "approvals":
            for each in maps_at(run, kind):
                is_same = each.get("tree") == digest.get("gitTree")
                if each.get("isForThisTree") != is_same:
                    step = text_at(each, "step")
                    found.faults.append(f'it misstates which tree "{step}" was for')
        approvals = maps_at(run, "approvals")
        is_signed = any(each.get("signature") for each in approvals)
        signers = _signers(repository, run, signers_file) if is_signed else ("", "")
        for approval in approvals:
            _check_approval(found, text_at(run, "runId"), approval, *signers)
    found.unproven.append(
        "The runs, pipelines, agents, checks, reviews and times, and that nothing is"
        " missing. The statement is not signed, so nothing proves these."
    )
    return found


def _read(file: Path) -> JsonMap:
    try:
        statement = as_map(json.loads(read_file(file)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not valid JSON: {error}") from None
    kinds = statement.get("_type"), statement.get("predicateType")
    if kinds != (_STATEMENT, _PREDICATE) or len(maps_at(statement, "subject")) != 1:
        raise UserError(f"{file} is not a statement from `squadron audit --export`")
    return statement


def _check_tree(found: Verification, stated: str) -> None:
    _, commit, tree = found.commit
    if tree != stated:
        found.faults.append(
            f"it is about the tree {stated}, and commit {commit[:12]} has {tree}"
        )
    elif path := damaged_file(found.commit):
        found.faults.append(
            f'"{path}" of commit {commit[:12]} is damaged in this clone'
        )
    else:
        found.proven.append(f"Commit {commit[:12]} has the tree {tree[:12]}.")


def _signers(repository: Workspace, run: JsonMap, file: Path | None) -> tuple[str, str]:
    """Their text, and where it is from. A statement never brings its own."""
    if file:
        return read_file(file), str(file)
    versions = maps_at(run, "pipelineFiles")
    path = text_at(versions[-1], "signers") if versions else ""
    # The commit itself could have added a key, so it has to be one that was merged.
    branch = default_branch(repository)
    tips = tips_of(repository, branch) if path and branch else []
    if not (tips and (text := git.text_in(repository, tips[-1], path))):
        raise UserError(
            "the statement has signatures, and its signers file is not on the default"
            " branch; name one with --signers FILE"
        )
    return f"{text}\n", f"{path} on {branch}"


def _check_approval(
    found: Verification, run: str, approval: JsonMap, signers: str, source: str
) -> None:
    name, step = text_at(approval, "by"), text_at(approval, "step")
    answer = "approved" if approval.get("approved") else "rejected"
    claim = f'{name or "somebody"} {answer} "{step}"'
    signed, signature = text_at(approval, "signed"), text_at(approval, "signature")
    if not signature:
        if approval.get("verifiedBy") == "signature" or signed:
            found.faults.append(f"it says that {claim}, but has no signature")
        elif approval.get("verifiedBy") == "forge":
            urls = (text_at(each, "url") for each in maps_at(approval, "answers"))
            found.unproven.append(
                f"That {claim}. The run says that it verified this with the forge, which"
                f" signs nothing. See {' and '.join(urls)}"
            )
        else:
            found.unproven.append(f"That {claim}. The answer is not signed.")
        return
    if not (key := signatures.verify(signers, name, signed, signature)):
        # Such as a no, which anyone may give, and sign with any key.
        if not (approval.get("approved") or approval.get("verifiedBy")):
            found.unproven.append(f"That {claim}. The key is not in {source}.")
        else:
            found.faults.append(f"no key in {source} has signed that {claim}")
        return
    message = json_or_text(signed)
    said = {
        key: as_map(message).get(key) for key in ("approved", "by", "comment", "tree")
    }
    is_same_gate = dig(message, "run") == run and list_at(message, "gate")[:1] == [step]
    if not is_same_gate or any(approval.get(k) != value for k, value in said.items()):
        found.faults.append(f"it says that {claim}, but the signed answer differs")
        return
    is_this_tree = said["tree"] == found.commit.tree
    shown = (
        "this tree" if is_this_tree else "another tree" if said["tree"] else "no tree"
    )
    found.proven.append(f"{claim}, for {shown}: signed with {key}, from {source}.")
    stands = not (approval.get("isWithdrawn") or approval.get("isCheckpoint"))
    if is_this_tree and said["approved"] and stands:
        found.approved_by.append(name)
