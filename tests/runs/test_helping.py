"""`resume --continue` and `resume --done`, for an agent that has failed."""

# ruff: noqa: F811
import base64
import os
import threading
from pathlib import Path

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runs.helping import Offer, record_offer
from squadron_gen.runtime.journal.help import Help, record_help
from tests.support.model_server import Fail, call, rewrite
from tests.support.offline import OfflineRun
from tests.support.repositories import DESIGN, commit, git, read, write
from tests.support.sample_project import home, plain, repo, sample  # noqa: F401
from tests.support.team import PASS

FIX = """
name: main
agent: anthropic
steps:
  - id: fix
    spawn: {task: Mend it, model: sonnet, maxTurns: 2, writes: [src/]}
"""
STUCK = rewrite("src/a.py", "half\n"), call("read", path="src/a.py")


@pytest.fixture
def stuck(repo, model):
    """Starts a run, in a repository, whose agent runs out of turns."""

    def start(text=FIX, replies=STUCK):
        write(repo, "src/a.py", "old\n")
        write(repo, ".gitignore", "log\n")
        write(repo, "main.yaml", text)
        commit(repo, "Start")
        model.queue(*replies)
        run = OfflineRun(repo.folder, text, {}, {}, {})
        assert run.status == "failed", run.json
        return run

    return start


def helped(run, message=None, **done):
    record_offer(run.journal(), run.id, Offer("ada", message, done), print)
    return run.resume()


def test_a_message_goes_on_in_the_conversation_once(stuck, model):
    run = stuck()
    model.queue(*STUCK)
    assert helped(run, "Try the cache").status == "failed"
    model.queue(*STUCK)
    helped(run, "Try ${harder} {now}")
    text = model.requests[-1].text
    assert (
        text.index("Mend it") < text.index("the cache") < text.index("${harder} {now}")
    )
    model.queue("Done")
    assert run.resume().output == "Done"
    assert model.requests[-1].text.strip() == "Mend it"
    assert run.json["usage"]["outputTokens"] == 7 * 20


def test_it_outlasts_a_spent_budget_and_an_edit_of_the_step(stuck, model):
    run = stuck(FIX + "budget: {tokens: 200}\n")
    run.edit("task: Mend it, model: sonnet, maxTurns: 2", "task: Fix it, model: sonnet")
    assert helped(run, "Try the cache").status == "halted"
    model.queue("Done")
    assert run.answer().output == "Done"
    seen = model.requests[-1]
    assert "Mend it" in seen.text and seen.text.count("Try the cache") == 1
    assert seen.prompt.endswith("The task now reads:\nFix it")


def test_a_fallback_that_takes_over_is_given_the_message(stuck, model):
    run = stuck(FIX + "fallback: [haiku]\n")
    model.queue(Fail(404, "model: gone"), "Done")
    assert helped(run, "Try the cache").output == "Done"
    assert "Try the cache" in model.requests[-1].prompt


def test_work_by_hand_meets_checks_and_gates(stuck, repo, model):
    before = "steps:\n  - {id: test, check: true, run: cat src/a.py >> log}"
    after = "  - {id: ask, gate: Go?}\n  - {id: ship, run: git commit -qam Fix}\n"
    run = stuck(FIX.replace("steps:", before) + after)
    write(repo, "src/a.py", "whole\n")
    assert helped(run, fix=None).status == "halted"
    assert run.lines() == ["old", "whole"]
    assert "src/a.py" in str(run.json["requiresApproval"]["changes"])
    assert run.answer().status == "completed" and len(model.requests) == 2
    assert git(repo, "show", "HEAD:src/a.py") == "whole"


def test_a_patch_for_an_agent_that_only_reads_is_not_covered_by_an_earlier_yes(
    repo, model
):
    text = """
name: main
agent: anthropic
steps:
  - {id: ask, gate: Go?}
  - {id: sum-up, spawn: {task: Sum it up, model: sonnet, permissions: read-only}}
  - {id: ship, run: git commit -qam Fix, ships: true}
"""
    write(repo, "src/a.py", "old\n")
    write(repo, "main.yaml", text)
    commit(repo, "Start")
    model.queue(Fail(400))
    run = OfflineRun(repo.folder, text, {}, {}, {}).answer()
    assert run.status == "failed"
    # As it reaches a deployed run.
    patch = b"--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-old\n+unseen\n"
    given = Help(0, "ada", patch=base64.b64encode(patch).decode())
    record_help(run.journal(), "sum-up", given)
    assert run.resume().status == "halted"
    assert "src/a.py" in str(run.json["requiresApproval"]["changes"])


@pytest.mark.parametrize("path", ["README.md", "src/.mcp.json"])
def test_it_is_held_to_the_bounds_and_never_undone(stuck, repo, model, path):
    run = stuck(FIX + "    retry: {maxAttempts: 2, delayMs: 0}\n", STUCK * 2)
    write(repo, path, "mine\n")
    for _ in range(2):
        assert f"  {path} is " in helped(run, fix=None).json["error"]
    assert read(repo, path) == "mine\n"
    (repo.folder / path).unlink()
    run.edit("maxTurns: 2", "maxTurns: 3")
    assert helped(run, fix=None).status == "completed" and len(model.requests) == 4


def test_the_conversation_outlasts_work_that_was_refused(stuck, repo, model):
    run = stuck()
    write(repo, "README.md", "mine\n")
    assert helped(run, fix=None).status == "failed"
    model.queue("Done")
    assert helped(run, "Try the cache").output == "Done"
    assert len(model.requests[-1].messages) > 4


def test_two_steps_share_what_was_done_for_both(stuck, repo, model):
    text = """
name: main
agent: anthropic
steps:
  - id: both
    parallel:
      branches:
        a: [{id: code, spawn: {task: Go, model: sonnet, writes: [src/]}}]
        b: [{id: docs, spawn: {task: Go, model: sonnet, writes: [docs/]}}]
"""
    both = threading.Barrier(2)
    model.respond = lambda seen: both.wait(60) * 0 or Fail(400)
    run = stuck(text, ())
    write(repo, "src/a.py", "whole\n")
    write(repo, "docs/a.md", "whole\n")
    assert helped(run, code=None, docs=None).status == "completed", run.json


def test_an_output_that_later_steps_act_on_has_to_be_given(stuck):
    run = stuck(FIX + "  - {id: say, run: 'echo ${fix.json.count} > log'}\n")
    assert "(count), so give that" in helped(run, fix=None).json["error"]
    assert "read count, which it lacks" in helped(run, fix='{"n": 1}').json["error"]
    assert helped(run, fix='{"count": 3}').status == "completed"
    assert run.lines() == ["3"]


def test_it_has_to_fit_the_schema(stuck):
    run = stuck(FIX.replace("maxTurns", "schema: {type: array}, maxTurns"))
    assert "has a schema" in helped(run, fix=None).json["error"]
    assert "not of type 'array'" in helped(run, fix="{}").json["error"]
    assert helped(run, fix="[1]").output == [1]


def test_none_is_made_up_and_it_can_be_given_later(stuck):
    run = stuck(FIX + "  - {id: say, run: 'echo ${fix.stdout} > log'}\n")
    helped(run, fix=None)
    assert run.statuses == {"fix": "completed", "say": "failed"} and not run.lines()
    assert helped(run, fix="All mended").status == "completed"
    assert run.lines() == ["All mended"]


def test_work_in_a_worktree_is_finished_there(stuck, repo):
    text = """
name: main
agent: anthropic
steps:
  - id: both
    parallel:
      isolate: worktree
      branches:
        only: [{id: fix, spawn: {task: Go, model: sonnet, maxTurns: 2, writes: [src/]}}]
"""
    run = stuck(text)
    folder = Path(git(repo, "worktree", "list").splitlines()[1].split()[0])
    (folder / "notes.md").write_text("mine")
    assert "notes.md is outside" in helped(run, fix=None).json["error"]
    (folder / "notes.md").rename(folder / "src/b.py")
    assert helped(run, fix=None).status == "completed", run.json
    assert (read(repo, "src/a.py"), read(repo, "src/b.py")) == ("half\n", "mine")


def test_a_phase_still_needs_its_document_and_a_review_is_not_skipped(sample, model):
    text = """
name: main
model: sonnet
steps:
  - design: {name: plan, phase: 4, slice: 101, review: slice}
"""
    model.queue(call("glob", pattern="*"), Fail(400))
    run = OfflineRun(sample.folder, text, {}, {}, {})
    assert "101" in helped(run, plan=None).json["error"]
    write(sample, DESIGN, "# Top words\n\nCount them by hand.\n")
    model.queue(call("glob", pattern="*"), Fail(400))
    assert helped(run, plan=None).status == "failed"
    assert "Count them by hand." in model.requests[-1].text
    with pytest.raises(UserError, match="only an agent's work|has not failed at"):
        helped(run, plan=None)
    model.queue(PASS)
    assert helped(run, "Judge it now").status == "completed", run.json
    assert model.requests[-1].prompt == "Judge it now"


def test_the_next_dispatch_hears_of_it(stuck, model):
    text = """
name: main
model: sonnet
steps:
  - dispatch: {name: fix, prompt: Mend it, maxTurns: 2}
  - dispatch: {name: more, prompt: Now the docs}
"""
    run = stuck(text)
    model.queue("Done")
    assert helped(run, fix=None).output == "Done"
    assert "ada finished this step by hand" in model.requests[-1].text


@pytest.mark.parametrize(
    "step, help, error",
    [
        ("{id: t, run: 'false', check: true}", {"t": None}, "only an agent's work"),
        ("{id: t, run: 'false'}", {"fix": None}, 'it has failed at "t"'),
        ("{id: t, run: 'false'}", {"message": "Go"}, "failed at an agent"),
        (
            "{id: t, spawn: {task: Go, model: sonnet}}",
            {"message": "Go"},
            "no conversation",
        ),
    ],
)
def test_help_that_fits_no_step_is_refused(offline, model, step, help, error):
    run = offline(f"name: main\nagent: anthropic\nsteps: [{step}]")
    with pytest.raises(UserError, match=error):
        helped(run, **help)


def test_from_the_command_line_to_the_audit(repo, model, project):
    state = os.path.join(os.environ["SQUADRON_TEST_SCRATCH"], "state")
    project.env, project.folder = (
        os.environ | {"SQUADRON_STATE_DIR": state},
        repo.folder,
    )
    write(repo, "src/a.py", str(repo.folder))
    text = FIX.replace("steps:", "steps:\n  - {id: first, run: 'true'}")
    write(repo, "main.yaml", text + "  - {id: ship, run: git commit -qam Fix}\n")
    commit(repo, "Start")
    model.queue(*STUCK * 3)
    failed = project.sq("run", "main.yaml", code=1)
    run = failed.json["runId"]
    assert f"squadron resume {run} --continue TEXT" in failed.stderr
    assert f"squadron resume {run} --done fix" in failed.stderr

    git(repo, "switch", "-c", "other")
    assert (
        "git switch main" in project.sq("resume", run, "--done", "fix", code=1).stderr
    )
    git(repo, "switch", "main")
    project.sq("resume", run, code=1)
    assert len(model.requests) == 4

    project.sq("resume", run, "--continue", "Try the cache", code=1)
    assert "Try the cache" in model.requests[-1].text
    write(repo, "src/a.py", f"whole in {repo.folder}")
    project.sq("resume", run, "--done", "fix", "--as", "ada")
    assert "ada finished this step by hand" in project.sq("logs", run, "fix").stdout
    (audited,) = project.sq("audit", "--json").json["runs"]
    assert [each.get("byHand") for each in audited["agents"]][2:] == [
        None,
        {"by": "ada"},
    ]
    said = project.sq("audit").stdout
    assert "fix: finished BY HAND by ada" in said
    assert "fix: --continue by " in said and "fix: --done by ada, not signed" in said
