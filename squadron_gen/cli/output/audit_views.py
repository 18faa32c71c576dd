"""Lay out an audit, and the verification of one, for people."""

from collections.abc import Iterator

import click

from squadron_gen.cli.output.terminal import printable
from squadron_gen.common.values import JsonMap, as_text, list_at, maps_at, text_at

_TEXT_WIDTH = 70
_MOST_FILES = 3


def print_audit(report: JsonMap) -> None:
    commit, tree = text_at(report, "commit"), text_at(report, "tree")
    lines = [f"Commit {commit[:12]}, tree {tree[:12]}"]
    for run in maps_at(report, "runs"):
        lines += ["", *_run(run)]
    if report["hasOlderRuns"]:
        lines += ["", "Older runs with this tree are not listed."]
    for missing in list_at(report, "missingRuns"):
        lines += ["", f"Run {missing} is involved too, but is not on this server."]
    lines += [
        "",
        "This is what the runs recorded. Only a signature proves who gave an answer.",
    ]
    approvals = (
        a for run in maps_at(report, "runs") for a in maps_at(run, "approvals")
    )
    if any(each["verifiedBy"] == "forge" for each in approvals):
        lines.append("What a run verified with the forge can be checked again there.")
    _print(lines)


def _print(lines: list[str]) -> None:
    # A name or a comment must not be able to start a line of its own.
    click.echo("\n".join(printable(" ".join(line.splitlines())) for line in lines))


def _run(run: JsonMap) -> Iterator[str]:
    yield f"Run {run['runId']} of {run['pipeline']}: {run['status']}"
    starter = f" by {run['startedBy']}" if run["startedBy"] else ""
    rows = [("Match", _match(run)), ("Started", f"{run['startedAt']}{starter}")]
    kinds = (
        ("Pipeline", "pipelineFiles", _pipeline),
        ("Agent", "agents", _agent),
        ("Check", "checks", _check),
        ("Review", "reviews", _review),
        ("Approval", "approvals", _approval),
    )
    for title, key, describe in kinds:
        texts = [describe(each) for each in maps_at(run, key)] or ["none recorded"]
        rows += [(title, text) for text in texts]
    rows += [("Help", _help(each)) for each in maps_at(run, "help")]
    yield from (f"  {title:<9} {text}" for title, text in rows)


def _match(run: JsonMap) -> str:
    during = f', in the step "{run["madeBy"]}"' if run["madeBy"] else ""
    twin = text_at(run, "madeCommit")[:12]
    return {
        "commit": f"it made this commit{during}",
        "tree": f"it made {twin}, which has the same tree{during}",
        "trailer": "the commit's message names it, but it has no record of this commit",
        "seen": "it saw these very files, but did not commit them",
    }[text_at(run, "match")]


def _pipeline(version: JsonMap) -> str:
    if commit := text_at(version, "commit"):
        return f"{version['file']}, from commit {commit[:12]}"
    return (
        f"{version['file']}, from no commit (sha256 {text_at(version, 'sha256')[:12]})"
    )


def _agent(agent: JsonMap) -> str:
    if "byHand" in agent:
        who = text_at(agent, "byHand.by") or "a person"
        refusal = (
            "" if agent["status"] == "completed" else ", but the step refused that"
        )
        return f"{agent['step']}: finished BY HAND by {who}{refusal}"
    models = ", ".join(map(as_text, list_at(agent, "models"))) or "its default model"
    prompts = [each for each in maps_at(agent, "prompts") if each["kind"] == "prompt"]
    asked = f", asked {_quoted(prompts[0])}" if prompts else ""
    return f"{agent['step']}: {models}{asked}"


def _help(given: JsonMap) -> str:
    who, approver = given["by"] or "a person", given["approvedBy"]
    notes = [f"{given['step']}: --{given['kind']} by {who}"]
    if approver:
        notes.append("an approver" if approver == who else f"approved by {approver}")
    proofs = {"signature": "signed", "forge": "verified by the forge"}
    return ", ".join([*notes, proofs.get(text_at(given, "verifiedBy"), "not signed")])


def _quoted(text: JsonMap) -> str:
    if not (line := " ".join(text_at(text, "text").split())):
        return f"sha256 {text_at(text, 'sha256')[:12]}"
    return f'"{line[:_TEXT_WIDTH]}{"…" * (len(line) > _TEXT_WIDTH)}"'


def _check(check: JsonMap) -> str:
    command = check["command"]
    ran = f"{_quoted(command)} " if isinstance(command, dict) else ""
    outcome = "passed" if check["passed"] else "FAILED"
    return f"{check['step']}: {ran}{outcome}, {_tree(check)}"


def _review(review: JsonMap) -> str:
    score = "" if review["score"] is None else f" ({as_text(review['score'])})"
    count = len(list_at(review, "files"))
    files = f"{review['template']} on {count} file{'s' * (count != 1)}"
    return f"{review['step']}: {review['verdict']}{score} from {files}, {_tree(review)}"


def _approval(approval: JsonMap) -> str:
    answer = "approved" if approval["approved"] else "REJECTED"
    who = f" by {approval['by']}" if approval["by"] else ""
    if approval["verifiedBy"] == "forge":
        comments = (text_at(each, "url") for each in maps_at(approval, "answers"))
        place = text_at(approval, "pullRequest.url") or " and ".join(comments)
        proof = f"verified by the forge at {place}"
    elif approval["verifiedBy"]:
        proof = "signed"
    else:
        proof = "its signature DOES NOT FIT" if approval["signature"] else "not signed"
    notes = [proof, _tree(approval)]
    notes += ["only a checkpoint"] if approval["isCheckpoint"] else []
    notes += ["later withdrawn"] if approval["isWithdrawn"] else []
    return f"{approval['step']}: {answer}{who}, {', '.join(notes)}"


def _tree(item: JsonMap) -> str:
    if item["isForThisTree"]:
        return "for this tree"
    if not item["tree"]:
        return "for no recorded tree"
    if not (paths := list_at(item, "differsIn")):
        return "for ANOTHER tree"
    more = f" and {len(paths) - _MOST_FILES} more" if paths[_MOST_FILES:] else ""
    names = ", ".join(map(as_text, paths[:_MOST_FILES]))
    return f"for ANOTHER tree, which differs in {names}{more}"


def print_verification(found: JsonMap) -> None:
    if faults := list_at(found, "faults"):
        _print(["The statement does NOT verify:", *(f"  {each}" for each in faults)])
        return
    lines = ["Proven:", *(f"  {each}" for each in list_at(found, "proven"))]
    lines += ["Not proven:", *(f"  {each}" for each in list_at(found, "notProven"))]
    if names := ", ".join(map(as_text, list_at(found, "approvedBy"))):
        lines.append(f"The statement verifies. This tree was approved by {names}.")
    else:
        lines.append("The statement verifies, but proves no approval of this tree.")
    _print(lines)
