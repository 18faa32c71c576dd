"""A check has to pass on the files that are approved or shipped."""

import json

import pytest

from tests.support.hosts import git
from tests.support.model_server import call, rewrite
from tests.support.offline import OfflineRun

# Each run of a check is noted in a file that git ignores.
TEST = {"id": "test", "run": "echo test >> log; ! grep -q bug *.py", "check": True}
GATE = {"id": "approve", "gate": "Push?"}
PUSH = {"id": "push", "run": "echo push >> log; true || git push"}


def write(text, name="app.py", step="edit"):
    return {"id": step, "run": f"mkdir -p $(dirname {name}); echo {text} >> {name}"}


def check(name, script):
    return {"id": name, "run": f"echo {name} >> log; {script}", "check": True}


def pipeline(*steps, **keys):
    named = [{"id": f"step{number}"} | step for number, step in enumerate(steps)]
    return json.dumps({"name": "main", "steps": named, **keys})


@pytest.fixture
def start(tmp_path, monkeypatch):
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_NAME", "Tester")
        monkeypatch.setenv(f"GIT_{who}_EMAIL", "tester@example.com")
    git(tmp_path, "init", "--template=", "--initial-branch=main")

    def start(*steps, files=None, **keys):
        text = pipeline(*steps, **keys).replace(">> log", f">> {tmp_path}/log")
        files = {"app.py": "N = 1\n", ".gitignore": "log\n", **(files or {})}
        for name, content in {"main.yaml": text, **files}.items():
            (tmp_path / name).write_text(content)
        git(tmp_path, "add", "-A")
        git(tmp_path, "commit", "-m", "Start")
        return OfflineRun(tmp_path, text, {}, {}, {})

    return start


def edit(run, text, name="app.py"):
    (run.folder / name).write_text(f"{text}\n")


def test_a_check_runs_once_if_nothing_changes_after_it(start):
    run = start(write("fine"), TEST, GATE, PUSH).answer()
    assert (run.status, run.lines()) == ("completed", ["test", "push"])


def test_a_check_runs_again_before_a_gate_asks_about_other_files(start):
    run = start(TEST, write("fine"), GATE, PUSH)
    assert (run.lines(), len(run.prompts)) == (["test", "test"], 1)
    assert run.resume().answer().lines() == ["test", "test", "push"]
    assert (run.status, run.problems) == ("completed", [])


@pytest.mark.parametrize(
    "last",
    [
        PUSH,
        {"id": "push", "run": "echo push >> log", "ships": True},
        {"ships": True, "loop": {"over": [1], "steps": [PUSH | {"run": "echo push >> log"}]}},
    ],
)  # fmt: skip
def test_a_check_runs_again_before_a_step_ships(start, last):
    run = start(TEST, write("fine"), last, write("bug", step="after"), {"run": "false"})
    assert run.lines() == ["test", "test", "push"]
    assert run.resume().lines() == ["test", "test", "push"]


@pytest.mark.parametrize(
    "then",
    [
        GATE,
        PUSH,
        PUSH | {"onError": "continue"},
        {"onError": "continue", "retry": 2, "parallel": {"branches": {"a": [GATE]}, "failFast": False}},
        {"loop": {"max": 2, "until": "action.success", "steps": [PUSH]}},
    ],
)  # fmt: skip
def test_a_check_that_no_longer_passes_fails_the_run_until_it_is_fixed(start, then):
    run = start(TEST | {"onError": "continue"}, write("bug"), then)
    assert (run.status, run.prompts, run.lines()) == ("failed", [], ["test", "test"])
    assert '"test" passed earlier, but fails on the files' in run.json["error"]
    assert (run.resume().status, run.lines()) == ("failed", ["test"] * 3)
    edit(run, "fine")
    run.resume()
    assert run.lines()[:4] == ["test"] * 4
    assert run.prompts or run.lines()[4:] == ["push"]


def test_an_edit_while_a_gate_waits_is_checked_before_it_asks_again(start):
    run = start(write("fine"), TEST, GATE, PUSH)
    run.decide()
    edit(run, "better")
    assert (run.resume().lines(), len(run.prompts)) == (["test", "test"], 1)
    run.decide()
    edit(run, "bug")
    assert (run.resume().status, run.prompts) == ("failed", [])
    assert "push" not in run.lines()


def test_a_check_that_failed_does_not_run_again(start):
    run = start(
        write("bug"), TEST | {"onError": "continue"}, write("x", step="b"), GATE
    )
    assert (run.lines(), len(run.prompts)) == (["test"], 1)


def test_a_check_repeats_by_itself_after_a_crash(start):
    run = start(TEST).resume_after_crash()
    assert (run.status, run.lines()) == ("completed", ["test", "test"])


@pytest.mark.parametrize(
    "name", ["DEVLOG.md", "project-documents/user/tasks/1.md", "api/DEVLOG.md"]
)
def test_project_documents_outdate_no_check(start, name):
    assert start(TEST, write("x", name), PUSH).lines() == ["test", "push"]


@pytest.mark.parametrize("reports", [{}, {"a.xml": "", "b.xml": ""}])
def test_two_checks_that_write_reports_do_not_outdate_one_another(start, reports):
    first, second = (check(name, f"echo $$ > {name}.xml") for name in "ab")
    later = GATE | {"id": "later"}
    run = start(first, second, GATE, later, PUSH, files=reports)
    # A tracked file is known as a report once its check has rewritten it.
    before = ["a", "b", "a"] if reports else ["a", "b"]
    assert run.lines() == before
    assert (run.answer().answer().status, run.lines()) == (
        "completed",
        [*before, "push"],
    )


def test_an_edit_to_a_file_that_a_check_made_outdates_it(start):
    make = check("make", "test -e made.py || echo N > made.py")
    run = start(make, TEST, write("bug", "made.py"), PUSH)
    assert (run.status, run.lines()) == ("failed", ["make", "test", "make", "test"])


def test_the_tests_run_again_on_what_a_later_formatter_leaves(start):
    tidy = check("tidy", "sed -i s/ugly/bug/ app.py")
    run = start(TEST, tidy, write("ugly"), PUSH)
    assert run.status == "failed"
    assert run.lines() == ["test", "tidy", "test", "tidy", "test"]


def test_a_check_runs_again_with_its_own_values_folder_and_environment(start):
    script = "echo ${args.word} $MODE $(basename $PWD) >> $LOG"
    child = pipeline(
        {"id": "test", "run": script, "check": True},
        args={"word": "none"},
        env={"MODE": "strict"},
    )
    caller = {"pipeline": {"file": "child.yaml", "args": {"word": "hi"}, "cwd": "api"}}
    run = start(
        write("x", "api/app.py"),
        {"id": "where", "run": "echo $PWD/log"},
        caller | {"env": {"LOG": "${where.stdout}"}},
        write("y", "api/app.py", "again"),
        GATE,
        files={"child.yaml": child},
    )
    assert run.lines() == ["hi strict api"] * 2


def test_a_callers_check_holds_in_its_sub_pipeline(start):
    child = pipeline(write("bug"), PUSH)
    run = start(TEST, {"pipeline": "child.yaml"}, files={"child.yaml": child})
    assert (run.status, run.lines()) == ("failed", ["test", "test"])


def test_the_checks_of_worktrees_run_again_as_one_on_the_merged_files(start):
    alone = check("alone", "! (test -e a.py && test -e b.py)")
    steps = [write("x", "${item}.py"), alone]
    loop = {"over": ["a", "b"], "maxConcurrent": 2, "isolate": "worktree"}
    run = start({"loop": loop | {"steps": steps}}, PUSH)
    assert (run.status, run.lines()) == ("failed", ["alone"] * 3)


def test_a_check_from_before_a_worktree_runs_again_in_it_and_flags_that_item(start):
    each = {"source": ["bug", "fine"], "as": "word", "on_item_failure": "continue"}
    steps = [write("${word}"), PUSH]
    run = start(TEST, {"each": each | {"isolate": "worktree", "steps": steps}}, GATE)
    assert run.lines() == ["test", "test", "test", "push", "test"]
    assert [kind for kind, _ in run.problems] == ["flagged"]
    assert (run.answer().status, len(run.lines())) == ("completed", 5)


def test_the_check_of_work_that_was_not_merged_does_not_run_again(start):
    steps = [write("x", "new.py"), check("has", "test -e new.py"), GATE]
    loop = {"over": [1], "isolate": "worktree", "steps": steps}
    run = start({"loop": loop}, PUSH).answer(False)
    assert run.lines() == ["has", "push"]


def test_under_finally_a_check_that_fails_skips_only_the_step_that_ships(start):
    cleanup = [PUSH, {"id": "clean", "run": "echo clean >> log"}]
    run = start(TEST, write("bug"), **{"finally": cleanup})
    assert run.lines() == ["test", "test", "clean"]
    assert run.problems == [("check", "push")]


def test_a_step_that_became_a_check_after_it_ran_is_held_to_the_files(start):
    run = start(TEST | {"check": False}, write("bug"), {"run": "test -e go"}, PUSH)
    run.edit('"check": false', '"check": true')
    edit(run, "", "go")
    assert (run.resume().status, run.lines()) == ("failed", ["test", "test"])


def test_outside_git_a_check_runs_once(offline):
    assert offline(pipeline(TEST, write("bug"), PUSH)).lines() == ["test", "push"]


def test_a_check_runs_again_before_a_confirmed_tool_ships(start, model):
    model.queue(rewrite("app.py", "bug\n"), call("publish"), "Done.")
    tool = {"description": "Publish", "run": PUSH["run"], "confirm": True}
    task = {"agent": "anthropic", "model": "sonnet", "task": "Go", "tools": ["publish"]}
    run = start(TEST, {"id": "mend", "spawn": task}, tools={"publish": tool})
    assert (run.status, run.prompts, run.lines()) == ("failed", [], ["test", "test"])
    edit(run, "fine")
    assert run.resume().answer().lines() == ["test", "test", "test", "push"]


def test_a_python_step_can_be_a_check(start):
    code = "def test():\n    assert 'bug' not in open('app.py').read()\n"
    test = {"id": "test", "python": "suite:test", "check": True}
    run = start(test, write("bug"), PUSH, files={"suite.py": code})
    assert '"test" passed earlier' in run.json["error"]


def test_a_check_takes_one_mock_in_a_test_and_shows_in_the_graph(here):
    here.write(pipeline(TEST, write("bug"), GATE, PUSH))
    case = {"name": "t", "gates": {"approve": True}, "assert": {"status": "completed"}}
    case["mocks"] = {"run": {"test": [{"exitCode": 0}, {"exitCode": 1}]}}
    here.write(json.dumps({"pipeline": "main.yaml", "tests": [case]}), "main.test.yaml")
    here.sq("test")
    assert "(check)" in here.sq("viz", "main.yaml").stdout


def test_on_a_server_the_new_run_of_a_check_is_listed_and_has_logs(project):
    project.write(pipeline(TEST | {"run": "! grep bug app.py"}, write("bug"), GATE))
    (project.folder / "app.py").write_text("N = 1\n")
    git(project.folder, "init", "--template=")
    failed = project.sq("run", "main.yaml", code=1)
    assert '"test" runs again, since app.py has changed' in failed.stderr
    assert "approve!check-1" in project.sq("runs", "show", "latest").stdout
    assert "bug" in project.sq("logs", "latest", "test").stdout
    (project.folder / "app.py").write_text("N = 2\n")
    project.sq("resume", "latest", code=2)
