"""`squadron audit`: finding a commit's run, and a statement that can be checked offline."""

import copy
import json
import os
import shutil
import zlib

import pytest

from squadron_gen.lifecycle.git import made_commits
from squadron_gen.runs.audit.commits import find_commit, open_repository
from squadron_gen.runs.audit.report import describe_run
from squadron_gen.runs.audit.statements import checksum, statement_of
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.session.evidence import keep_evidence, sha256
from tests.support.model_server import rewrite
from tests.support.offline import OfflineRun, RealTimeSession
from tests.support.repositories import commit, git, write
from tests.support.sample_project import home, plain, repo, team  # noqa: F401
from tests.support.team import PASS

PIPELINE = """
name: release
signers: signers
steps:
  - id: fix
    spawn: {task: Make a worth two., agent: anthropic, model: sonnet}
  - {id: test, run: grep -q 2 a.py, check: true}
  - {id: look, review: {template: code, model: opus}}
  - id: approve
    gate: {prompt: "Ship it?", requiredApprovers: [reviewer]}
  - {id: commit, run: git commit -qam Two}
"""


@pytest.fixture
def shop(repo, team, keys):  # noqa: F811
    def respond(seen):
        if "tool_result" in json.dumps(seen.messages[-1]):
            return "Done."
        return PASS if "JSON schema" in seen.prompt else rewrite("a.py", "a = 2\n")

    team.server.respond = respond
    write(repo, "a.py", "a = 1\n")
    write(repo, "main.yaml", PIPELINE)
    write(repo, "signers", "# Who may approve\n" + (keys / "signers").read_text())
    commit(repo, "Start")
    return repo


@pytest.fixture
def shipped(shop, keys, monkeypatch):
    """The run of the pipeline, with no server."""
    ending = RealTimeSession.ending

    def end_as_a_host_does(session):
        signers = session.version.sources["signers"]
        Trust(session.run_id, signers).publish(session.journal)
        keep_evidence(session)
        return ending(session)

    monkeypatch.setattr(RealTimeSession, "ending", end_as_a_host_does)
    run = OfflineRun(shop.folder, PIPELINE, {}, {}, {})
    run.answer(by="reviewer", key=keys / "reviewer", comment="Fine")
    assert run.status == "completed", run.json
    return run


def told(run, name="HEAD"):
    audited = find_commit(open_repository(run.folder), name)
    about = describe_run(run.journal(), audited, is_named=False) | {"runId": run.id}
    return {"commit": audited.id, "tree": audited.tree, "runs": [about]}


def test_a_commit_is_found_however_it_was_made_or_squashed(shop, keys, project):
    state = os.path.join(os.environ["SQUADRON_TEST_SCRATCH"], "state")
    project.env = os.environ | {"SQUADRON_STATE_DIR": state}
    project.folder = shop.folder
    # Tests share a server, so this one's trees are its own.
    write(shop, "unique", str(shop.folder))
    commit(shop, "Set apart")
    start = git(shop, "rev-parse", "HEAD")
    git(shop, "switch", "-c", "feature")
    token = project.sq("run", "main.yaml", "--as", "author", code=2).token
    signing = ("--as", "reviewer", "--key", keys / "reviewer")
    done = project.sq("resume", "--token", token, "--approve", "yes", *signing)

    (run,) = project.sq("audit", "--json").json["runs"]
    assert run["runId"] == done.json["runId"] and run["startedBy"] == "author"
    assert (run["match"], run["madeBy"]) == ("commit", "commit")
    assert [each["commit"] for each in run["pipelineFiles"]] == [start]
    fix, look = run["agents"]
    assert "sonnet" in fix["models"][0] and "opus" in look["models"][0]
    assert "Make a worth two." in [each["text"] for each in fix["prompts"]]
    for kind in "checks", "reviews", "approvals":
        assert [each["isForThisTree"] for each in run[kind]] == [True]

    git(shop, "switch", "main")
    git(shop, "merge", "--squash", "feature")
    git(shop, "commit", "-m", "Squashed")
    record = shop.folder.with_name("audit.json")
    shown = project.sq("audit", "main", "--export", record).stdout
    assert "which has the same tree" in shown
    assert "approved by reviewer, signed, for this tree" in shown
    unreachable = {"PREFECT_API_URL": "no server"}
    checked = project.sq("audit", "--verify", record, env=unreachable)
    assert "This tree was approved by reviewer" in checked.stdout

    write(shop, "a.py", "a = 3\n")
    commit(shop, "By hand")
    assert "no run on the Prefect server" in project.sq("audit", code=1).stderr
    git(shop, "commit", "--amend", "-m", f"Claimed\n\nSquadron-Run: {run['runId']}")
    (claimed,) = project.sq("audit", "--json").json["runs"]
    assert claimed["match"] == "trailer"
    assert claimed["approvals"][0]["differsIn"] == ["a.py"]


def test_it_answers_once_transcripts_and_outputs_are_gone(shipped):
    before = told(shipped)
    for key, stored in shipped.store.read("").items():
        record = json.loads(stored.value)
        if key.startswith("log-") or "result" in record:
            shipped.store.delete(key)
        if "result" in record:
            bare = {"result": {"status": record["result"].get("status")}}
            shipped.store.create(key, json.dumps(record | bare))
    after = told(shipped)
    assert statement_of(after) == statement_of(before)
    (run,) = after["runs"]
    hashed = {"kind": "prompt", "sha256": sha256("Make a worth two."), "text": None}
    assert hashed in run["agents"][0]["prompts"]
    assert (run["reviews"][0]["verdict"], run["checks"][0]["passed"]) == ("PASS", True)


def test_a_statement_verifies_until_one_byte_is_altered(shipped, shop, here, tmp_path):
    os.chdir(shop.folder)
    statement, file = statement_of(told(shipped)), tmp_path / "audit.json"
    assert not any(t in json.dumps(statement) for t in ("worth two", "Ship it", "grep"))

    def verify(*more, code=1, text=None):
        file.write_text(text or json.dumps(statement))
        return here.sq("audit", "--verify", file, "--json", *more, code=code)

    def forged(change):
        """With the checksum put right, as a forger would."""
        other = copy.deepcopy(statement)
        change(other, other["predicate"]["runs"][0]["approvals"][0])
        other["predicate"]["checksum"] = checksum(other)
        return json.dumps(other)

    def flipped(text):
        at = len(text) // 2 + (text[len(text) // 2] == "\n")
        return text[:at] + ("b" if text[at] == "a" else "a") + text[at + 1 :]

    assert verify(code=0).json["approvedBy"] == ["reviewer"]
    damaged = json.dumps(statement).replace("command line", "command lime")
    assert "checksum" in verify(text=damaged).json["faults"][0]
    assert "not valid JSON" in verify(text="{").stderr
    assert "not a statement" in verify(text="[]").stderr
    for key in "by", "comment", "step", "tree", "signed", "signature":
        text = forged(lambda _, yes, key=key: yes.update({key: flipped(yes[key])}))
        assert verify(text=text).json["approvedBy"] == [], key
    unsigned = {"signature": None, "signed": None, "verifiedBy": None}
    said = verify(text=forged(lambda _, yes: yes.update(unsigned)), code=0).json
    assert not said["approvedBy"] and "is not signed" in said["notProven"][0]

    signers = write(shop, "../others", (shop.folder / "signers").read_text())
    signers.write_text(signers.read_text().replace("\nreviewer ", "\nstranger "))
    assert "no key in" in verify("--signers", signers).json["faults"][0]

    write(shop, "a.py", "a = 3\n")
    commit(shop, "One byte")
    assert "it is about the tree" in verify("HEAD").json["faults"][0]
    now = {"gitCommit": git(shop, "rev-parse", "HEAD")}
    assert verify(text=forged(lambda s, _: s["subject"][0]["digest"].update(now))).json
    # Without the pack that the run kept while it waited, the file has one copy.
    shutil.rmtree(shop.folder / ".git/objects/pack")
    blob = git(shop, "rev-parse", "HEAD~1:a.py")
    (stored := shop.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    stored.write_bytes(zlib.compress(b"blob 6\0a = 4\n"))
    assert verify().json["faults"][0].startswith('"a.py" of commit')


def test_a_step_that_only_moves_to_a_commit_did_not_make_it(shop):
    git(shop, "switch", "-c", "theirs")
    write(shop, "b.py", "b\n")
    commit(shop, "Theirs")
    git(shop, "switch", "main")
    length = made_commits.reflog_length(shop.folder)
    git(shop, "merge", "theirs")
    git(shop, "switch", "-c", "ours")
    write(shop, "c.py", "c\n")
    commit(shop, "Ours")
    git(shop, "switch", "main")
    made = made_commits.commits_after(shop.folder, length)
    assert made == dict([git(shop, "rev-parse", "ours", "ours^{tree}").split()])


def test_a_commit_that_is_amended_while_a_run_waits_is_not_the_runs(shop, monkeypatch):
    ending = RealTimeSession.ending
    monkeypatch.setattr(
        RealTimeSession, "ending", lambda s: (keep_evidence(s), ending(s))[1]
    )
    steps = "[{id: a, run: echo 2 > a.py}, {id: b, commit: Two}, {id: c, gate: Go?}]"
    run = OfflineRun(shop.folder, f"name: main\nsteps: {steps}", {}, {}, {})
    made = git(shop, "rev-parse", "HEAD")
    write(shop, "a.py", "a = 3\n")
    git(shop, "commit", "--amend", "--no-edit", "-a")
    run.answer(False)
    for name, match in (made, "commit"), ("HEAD", "trailer"):
        audited = find_commit(open_repository(run.folder), name)
        assert describe_run(run.journal(), audited, is_named=True)["match"] == match
