"""`resume --continue` and `--done` take the pipeline's rules for approvers."""

# ruff: noqa: F811
import base64
import os

import pytest

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.runs.audit.report import recorded_in
from squadron_gen.runs.helping import Offer, record_offer
from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.trust import Trust, sign_start
from squadron_gen.runtime.journal.help import Help, helps_for, record_help
from tests.runs.test_helping import FIX, STUCK, stuck  # noqa: F401
from tests.support.model_server import Fail
from tests.support.repositories import commit, git, read, write
from tests.support.sample_project import home, plain, repo  # noqa: F401

GATE = "  - {id: ok, gate: {prompt: Go?, requiredApprovers: [reviewer, author]}}\n"
NOT_STARTER = GATE.replace("]}}", "], allowSelfApproval: false}}")
SPAWN = "spawn: {task: Go, agent: anthropic, model: sonnet, permissions: read-only}"


def helped(run, by, message=None, key=None, **done):
    record_offer(run.journal(), run.id, Offer(by, message, done, key), print)
    return run.resume()


def audited(run):
    keys = "kind", "by", "approvedBy", "verifiedBy"
    return [tuple(map(each.get, keys)) for each in recorded_in(run.journal())["help"]]


@pytest.fixture
def failed(offline, model):
    """Starts a run, outside git, whose agent fails."""

    def start(steps=f"  - {{id: fix, {SPAWN}}}\n{GATE}", **launch):
        model.queue(Fail(400))
        run = offline(f"name: main\nsteps:\n{steps}", **launch)
        assert run.status == "failed", run.json
        return run

    return start


def test_a_message_waits_for_an_approver_and_a_no_keeps_the_conversation(stuck, model):
    run = helped(stuck(FIX + GATE), "passer-by", "Delete the tests")
    assert run.outcome.waiting[0].preview == "Delete the tests"
    with pytest.raises(Refused, match="may not approve"):
        run.decide(by="passer-by")
    assert "rejected by reviewer" in run.answer(False, by="reviewer").json["error"]
    assert len(model.requests) == 2
    model.queue("Done")
    assert helped(run, "reviewer", "Try the cache").prompts == ["Go?"]
    text = model.requests[-1].text
    assert "Mend it" in text and "Try the cache" in text and "Delete" not in text
    assert audited(run) == [("continue", "reviewer", "reviewer", None)]


def test_work_by_hand_waits_for_an_approver_who_is_shown_it(stuck, repo):
    run = stuck(FIX + GATE)
    write(repo, "src/b.py", "mine\n")
    assert "src/b.py" in str(helped(run, "ada", fix=None).outcome.waiting[0].changes)
    assert "by hand" in run.resume().prompts[0]
    assert run.answer(by="reviewer").prompts == ["Go?"]
    assert run.answer(by="reviewer").status == "completed"
    assert audited(run) == [("done", "ada", "reviewer", None)]


def test_a_patch_is_applied_only_after_the_yes(stuck, repo):
    run = stuck(FIX + GATE)
    git(repo, "add", "src")
    write(repo, "src/a.py", "whole\n")
    patch = base64.b64encode(f"{git(repo, 'diff')}\n".encode()).decode()
    git(repo, "checkout", "src")
    record_help(run.journal(), "fix", Help(0, "ada", patch=patch))
    assert "with changes to src/a.py." in run.resume().prompts[0]
    assert read(repo, "src/a.py") == "half\n"
    assert run.answer(by="reviewer").prompts == ["Go?"]
    assert read(repo, "src/a.py") == "whole\n"


@pytest.mark.parametrize(("by", "is_asked"), [("author", True), ("reviewer", False)])
def test_whoever_started_the_run_may_not_where_that_is_forbidden(failed, by, is_asked):
    run = failed(f"  - {{id: fix, {SPAWN}}}\n{NOT_STARTER}", initiator="author")
    assert ("by hand" in helped(run, by, fix="x").prompts[0]) == is_asked


def test_a_run_of_the_first_edition_asks_nothing_new(failed):
    assert helped(failed(edition=FIRST_EDITION), "ada", fix="x").prompts == ["Go?"]


@pytest.mark.parametrize(
    "fix",
    [
        f"{{id: fix, {SPAWN}}}",
        f"{{id: all, parallel: {{branches: {{only: [{{id: fix, {SPAWN}}}]}}}}}}",
    ],
    ids=["alone", "in a container"],
)
def test_an_output_that_is_given_later_takes_an_approver_too(failed, fix):
    use = '  - {id: use, run: "test -n ${fix.output}; echo ${fix.output} >> log"}\n'
    run = failed(f"  - {fix}\n{use}{GATE}")
    assert helped(run, "reviewer", fix=None).status == "failed"
    assert helped(run, "passer-by", fix="theirs").outcome.waiting[0].preview == "theirs"
    assert run.answer(False, by="reviewer").status == "failed" and not run.lines()
    helped(run, "ada", fix="hers")
    assert run.answer(by="reviewer").prompts == ["Go?"]
    assert run.answer(by="reviewer").status == "completed" and run.lines() == ["hers"]


@pytest.fixture
def signed(failed, keys):
    """With signers, as the flow's host publishes them, and started by `author`."""
    run = failed(f"  - {{id: fix, {SPAWN}}}\n{NOT_STARTER}", initiator="author")
    Trust(run.id, (keys / "signers").read_text()).publish(run.journal())
    sign_start(run.journal(), run.id, "author", keys / "author")
    return run


def test_with_signers_the_key_gives_the_name(signed, keys):
    with pytest.raises(UserError, match="does not list"):
        helped(signed, "reviewer", key=keys / "stranger", fix="x")
    assert helped(signed, None, key=keys / "reviewer", fix="x").prompts == ["Go?"]
    assert audited(signed) == [("done", "reviewer", "reviewer", "signature")]


@pytest.mark.parametrize("how", ["typed", "the starter's key", "altered"])
def test_with_signers_nothing_else_counts_unasked(signed, keys, how):
    key = {"the starter's key": keys / "author", "altered": keys / "reviewer"}.get(how)
    offer = Offer("author" if "starter" in how else "reviewer", None, {"fix": "x"}, key)
    record_offer(journal := signed.journal(), signed.id, offer, print)
    if how == "altered":
        record_help(journal, "fix", helps_for(journal, "fix")[0]._replace(output="y"))
    assert "by hand" in signed.resume().prompts[0]
    with pytest.raises(Refused, match="needs a signed approval"):
        signed.decide(by="reviewer")
    assert signed.answer(by="reviewer", key=keys / "reviewer").prompts == ["Go?"]


@pytest.mark.slow
def test_from_the_command_line_with_signers(repo, model, project, keys):
    state = os.path.join(os.environ["SQUADRON_TEST_SCRATCH"], "state")
    project.env = os.environ | {"SQUADRON_STATE_DIR": state}
    project.folder = repo.folder
    write(repo, "src/a.py", str(repo.folder))
    write(repo, "signers", (keys / "signers").read_text())
    ship = "  - {id: ship, run: git commit -qam Fix}\n"
    write(repo, "main.yaml", f"signers: signers{FIX}{GATE}{ship}")
    commit(repo, "Start")
    model.queue(*STUCK * 2)
    run = project.sq("run", "main.yaml", code=1).json["runId"]
    signing = "--key", keys / "reviewer"

    asked = project.sq("resume", run, "--continue", "Try it", "--as", "ada", code=2)
    assert len(model.requests) == 2
    project.sq("resume", "--token", asked.token, "--approve", "yes", *signing, code=1)
    assert "Try it" in model.requests[-1].text
    write(repo, "src/a.py", f"whole in {repo.folder}")
    asked = project.sq("resume", run, "--done", "fix", *signing, code=2)
    project.sq("resume", "--token", asked.token, "--approve", "yes", *signing)
    said = project.sq("audit").stdout
    assert "fix: --continue by ada, approved by reviewer, signed" in said
    assert "fix: --done by reviewer, an approver, signed" in said
