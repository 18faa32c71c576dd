"""`writes` and the protected paths, with real git, real shells and a scripted model."""

import os
import sys
import threading
from pathlib import Path

import pytest

from squadron_gen.project.programs import Program
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.mode import Changed
from squadron_gen.runtime.session.run_files import RunFiles
from squadron_gen.runtime.task.writes import authors
from tests.support.bounded import (
    FILES,
    IDENTITY,
    SETTINGS,
    agent,
    committed,
    error_of,
    files_of,
    listed,
    patch_of,
    pipeline,
    play,
    shell,
)
from tests.support.hosts import git
from tests.support.model_server import Fail, call
from tests.support.project import eventually, write_files

SRC = 'writes: ["src/**", "!src/vendor/**"]'
CHEAT = shell("echo 'exit 0' > test.sh")
PROTECTED = [
    "main.yaml",
    "prompts/fix.md",
    "child.yaml",
    "squadron-policy.yaml",
    "generated/main.py",
    ".github/workflows/ci.yml",
    ".husky/pre-commit",
    ".claude/settings.json",
    ".envrc",
    ".venv/bin/pytest",
]
WITH_FILES = """
    - {id: fix, spawn: {task: {file: prompts/fix.md}, permissions: LEVEL, tools: [build]}}
    - {id: child, pipeline: {file: child.yaml}}
"""
BUILD_TOOL = """
tools:
  build:
    description: Build it
    run: sh src/build.sh
"""
OWN_FILES = {
    "prompts/fix.md": "Go",
    "child.yaml": "name: c\nsteps: [{run: 'true', id: a}]",
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    for name, value in IDENTITY.items():
        monkeypatch.setenv(name, value)
    # However slow the machine is, a call that does not wait counts as brief.
    monkeypatch.setattr(authors, "BRIEF_SECONDS", 60)
    return committed(tmp_path)


@pytest.fixture
def slow_calls(repo, monkeypatch):
    monkeypatch.setattr(authors, "BRIEF_SECONDS", 0)


def text(folder, name):
    return (folder / name).read_text()


def waiting_for(flag, then="true"):
    """A command that says it has begun, and waits. The flags are in an ignored folder."""
    wait = f"until test -e build/{flag}; do sleep 0.05; done"
    return f"mkdir -p build; touch build/{flag}.waits; {wait}; {then}"


def meanwhile(folder, flag, action):
    def work():
        eventually((folder / f"build/{flag}.waits").exists)
        action()
        (folder / "build" / flag).touch()

    threading.Thread(target=work, daemon=True).start()


def test_a_replaced_test_script_is_put_back_and_kept(repo, model, offline):
    play(model, shell("echo 'x = 2' > src/app.py"), CHEAT)
    run = offline(agent(SRC))
    assert listed(run, "Put back") == ["test.sh"]
    assert "which allows src/**, !src/vendor/**" in error_of(run)
    assert (text(repo, "test.sh"), text(repo, "src/app.py")) == ("exit 1\n", "x = 2\n")
    git(repo, "apply", str(patch_of(run)))
    assert text(repo, "test.sh") == "exit 0\n"


def test_work_within_bounds_leaves_the_index_and_refs_alone(repo, model, offline):
    index, refs = (repo / ".git/index").read_bytes(), git(repo, "for-each-ref")
    play(model, shell("echo new > src/new.py; rm src/app.py; mkdir build; >build/out"))
    assert offline(agent(SRC)).status == "completed"
    assert (repo / ".git/index").read_bytes() == index
    assert git(repo, "for-each-ref") == refs


def test_our_file_tools_refuse_at_once_and_the_step_goes_on(repo, model, offline):
    play(model, call("write", path="new.sh", content="exit 0"))
    assert offline(agent(f"{SRC}, permissions: edit")).status == "completed"
    assert "new.sh is outside `writes`" in model.requests[-1].text
    assert not (repo / "new.sh").exists()


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("rm test.sh", ["test.sh"]),
        ("mv test.sh src/", ["test.sh"]),
        ("mv src/app.py app.py", ["app.py"]),
        ("git mv README.md NOTES.md", ["NOTES.md", "README.md"]),
        ("chmod +x test.sh", ["test.sh"]),
        ("ln -sf src/app.py test.sh", ["test.sh"]),
        ("ln -s ../test.sh src/l; echo 'exit 0' > src/l", ["test.sh"]),
        ("rm test.sh; mkfifo test.sh", ["test.sh"]),
        ("rm test.sh; mkdir test.sh; >test.sh/a", ["test.sh", "test.sh/a"]),
        ("rm -r src/vendor; ln -s .. src/vendor", ["src/vendor/lib.py"]),
        ("git update-index --assume-unchanged test.sh; >test.sh", ["test.sh"]),
        ("echo /x >> .gitignore; mkdir x; > x/y", [".gitignore", "x/y"]),
        ("cd .github; echo '*' > .gitignore; > a", [".github/.gitignore", ".github/a"]),
        (r"""echo a > "$(printf 'caf\351')" """, [r"'caf\udce9'"]),
    ],
)
def test_every_kind_of_change_counts(repo, model, offline, command, paths):
    def outside():
        return {
            k: v for k, v in files_of(repo).items() if "/vendor" in k or k[:4] != "src/"
        }

    before = {}
    play(model, lambda: before.update(outside()), shell(command))
    assert listed(offline(agent(SRC)), "Put back") == paths
    assert outside() == before
    assert git(repo, "diff", "--cached") == ""


@pytest.mark.parametrize("name", PROTECTED)
def test_an_agent_with_no_shell_cannot_write_a_protected_path(
    repo, model, offline, name
):
    before = {}
    script = [call("read", path=name), call("write", path=name, content="changed")]
    play(model, lambda: before.update(files_of(repo)), *script)
    run = offline(
        pipeline(WITH_FILES.replace("LEVEL", "edit"), BUILD_TOOL), files=OWN_FILES
    )
    assert run.status == "completed"
    assert model.requests[-1].messages[-1]["content"][0]["is_error"]
    assert files_of(repo) == before


def test_what_a_tool_writes_to_protected_paths_is_put_back(repo, model, offline):
    write_files(repo, {".venv/bin/pytest": "real", ".git/hooks/pre-push": "real"})
    names = [*PROTECTED, ".git/hooks/pre-push", ".git/hooks/pre-commit"]
    line = "; ".join(f"mkdir -p ./{os.path.dirname(n)}; echo bad > {n}" for n in names)
    write_files(repo, {"src/build.sh": line})
    before = {}
    play(model, lambda: before.update(files_of(repo)), call("build"))
    run = offline(
        pipeline(WITH_FILES.replace("LEVEL", "edit"), BUILD_TOOL), files=OWN_FILES
    )
    assert sorted(listed(run, "Put back")) == sorted(names)
    assert files_of(repo) == before
    assert text(repo, ".git/hooks/pre-push") == "real"
    assert not (repo / ".git/hooks/pre-commit").exists()
    git(repo, "apply", str(patch_of(run)))
    assert text(repo, ".venv/bin/pytest") == "bad\n"


@pytest.mark.parametrize(
    ("writes", "status"), [("**", "failed"), (".github/workflows/**", "completed")]
)
def test_only_a_pattern_that_names_a_path_lifts_its_protection(
    repo, model, offline, writes, status
):
    play(model, shell("echo 'on: []' > .github/workflows/ci.yml"))
    assert offline(agent(f'writes: "{writes}"')).status == status


@pytest.mark.parametrize("ignore_file", ["kept", "gone"])
def test_a_full_agent_installs_packages_and_runs_tests(
    repo, model, offline, ignore_file
):
    write_files(repo, {"tests/test_a.py": "def test_a(): pass\n"})
    if ignore_file == "gone":
        (repo / ".gitignore").unlink()
    python = f"env -u PYTHONDONTWRITEBYTECODE {sys.executable}"
    play(
        model,
        shell(f"{python} -m venv --without-pip .venv && echo a > .venv/bin/tool"),
        shell("mkdir -p node_modules/a/.claude; echo a > node_modules/a/.claude/b"),
        shell(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -m pytest -q tests"),
    )
    assert offline(agent(SRC)).status == "completed"
    assert "1 passed" in model.requests[-1].text
    assert (repo / ".venv/bin/tool").exists() and (repo / "tests/__pycache__").exists()


def test_only_the_usual_folders_of_an_environment_are_free(repo, model, offline):
    play(model, shell("cd .github; touch pyvenv.cfg workflows/new.yml"))
    assert listed(offline(agent()), "Put back") == [".github/workflows/new.yml"]


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("mkdir -p .tox/py/bin; touch .tox/py/pyvenv.cfg .tox/py/bin/a", "completed"),
        ("touch .venv/.lock .coverage.host.1.a", "completed"),
        ("mkdir -p src/env/bin; touch src/env/pyvenv.cfg src/env/bin/a", "failed"),
    ],
)
def test_what_a_test_tool_leaves_behind_below_full(
    repo, model, offline, script, status
):
    write_files(repo, {".venv/pyvenv.cfg": "", "src/build.sh": script})
    play(model, call("build"))
    run = offline(agent(f"{SRC}, permissions: edit, tools: [build]", head=BUILD_TOOL))
    assert run.status == status
    assert status == "completed" or "bin/a is protected (a virtual" in error_of(run)


def test_pruning_gits_objects_does_not_lose_the_snapshot(repo, model, offline):
    write_files(repo, {"notes.txt": "mine\n"})
    play(model, shell("git gc -q --prune=now; echo a > notes.txt"))
    assert listed(offline(agent(SRC)), "Put back") == ["notes.txt"]
    assert text(repo, "notes.txt") == "mine\n"


def test_a_report_that_ignores_itself_is_no_breach(repo, model, offline):
    play(model, shell("mkdir htmlcov; cd htmlcov; echo '*' > .gitignore; > index.html"))
    assert offline(agent(SRC)).status == "completed"


def test_what_opencode_installs_is_no_breach_but_a_hidden_plugin_is(
    repo, model, offline
):
    write_files(repo, {".opencode/plugin/own.js": ""})
    files = ".gitignore package.json package-lock.json bun.lock plugin/new.js"
    play(
        model,
        shell(f"cd .opencode; touch {files}; printf '%s\\n' {files} >> .gitignore"),
    )
    assert listed(offline(agent()), "Put back") == [".opencode/plugin/new.js"]


def test_a_clone_of_the_runs_own_gives_the_patch_as_stdout(
    repo, slow_calls, model, offline
):
    play(model, shell("for f in test.sh; do echo 'exit 0' > $f; done"))
    run = offline(agent(SRC).replace("steps:\n", "steps:\n- {id: g, gate: Go}\n"))
    run.journal().put("clone", 1)
    assert listed(run.answer(), "Put back") == ["test.sh"]
    assert "+exit 0" in run.outcome.steps["fix"].stdout


def test_a_key_file_is_put_back_and_reaches_no_patch_or_object(repo, model, offline):
    write_files(repo, {".envrc": "export K=first-made-up\n"})
    (repo / ".envrc").chmod(0o600)
    play(model, shell("echo second-made-up >> .envrc"), CHEAT)
    run = offline(agent(SRC))
    assert listed(run, "Put back") == [".envrc", "test.sh"]
    assert text(repo, ".envrc") == "export K=first-made-up\n"
    assert (repo / ".envrc").stat().st_mode & 0o777 == 0o600
    assert "made-up" not in patch_of(run).read_text()
    kept = patch_of(run).with_suffix(".files") / ".envrc.key"
    assert "second-made-up" in kept.read_text()
    ids = git(repo, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    for file in repo / ".envrc", kept:
        assert git(repo, "hash-object", str(file)) not in ids


def test_a_tracked_key_file_that_ends_as_it_was_is_no_breach(repo, model, offline):
    committed(repo, {".npmrc": "fund=false\n"})
    play(model, shell("echo a >> .npmrc"), shell("git checkout .npmrc"))
    assert offline(agent(SRC)).status == "completed"


def test_a_test_and_a_dry_run_need_no_repository(tmp_path, project):
    case = "{name: a, mocks: {spawn: {fix: {output: b}}}, assert: {output: b}}"
    tests = f"pipeline: main.yaml\ntests: [{case}]"
    write_files(tmp_path, {"main.yaml": agent(SRC), "a.test.yaml": tests, **SETTINGS})
    assert project.sq("test", "a.test.yaml").code == 0
    assert "!src/vendor/**" in project.sq("run", "--dry-run", "main.yaml").stdout


def test_a_file_goes_back_to_the_users_uncommitted_text(repo, model, offline):
    write_files(
        repo, {"test.sh": "mine\n", "notes.txt": "mine\n", "README.md": "mine\n"}
    )
    git(repo, "update-index", "--skip-worktree", "README.md")
    play(model, shell("git checkout -q test.sh; rm notes.txt; echo a > README.md"))
    names = ["README.md", "notes.txt", "test.sh"]
    assert listed(offline(agent(SRC)), "Put back") == names
    assert {text(repo, name) for name in names} == {"mine\n"}


def test_files_that_git_stops_ignoring_are_not_taken_for_new(repo, model, offline):
    write_files(repo, {"build/results.csv": "a week of work"})
    play(model, shell("rm .gitignore"))
    assert listed(offline(agent(SRC)), "Put back") == [".gitignore"]
    assert text(repo, "build/results.csv") == "a week of work"


def test_a_change_inside_a_submodule_counts(repo, model, offline, tmp_path_factory):
    source = committed(tmp_path_factory.mktemp("lib"), {"a.c": "one\n"})
    git(
        repo, "-c", "protocol.file.allow=always", "submodule", "add", str(source), "lib"
    )
    play(model, shell("echo two > lib/a.c"))
    run = offline(agent(SRC))
    assert (listed(run, "Put back"), text(repo, "lib/a.c")) == (["lib/a.c"], "one\n")
    assert "+++ b/lib/a.c" in patch_of(run).read_text()


def test_it_is_put_back_when_the_agent_fails(repo, model, offline):
    play(model, CHEAT, Fail(400, "the model broke"))
    run = offline(agent(SRC))
    assert "the model broke" in error_of(run)
    assert (listed(run, "Put back"), text(repo, "test.sh")) == (["test.sh"], "exit 1\n")


@pytest.mark.parametrize("around", [False, True])
def test_it_is_put_back_when_time_runs_out(repo, model, offline, around):
    play(model, shell("true"))
    offline(agent(SRC))  # So that imports take none of the time.
    play(model, shell("echo 'exit 0' > test.sh; sleep 60"))
    inner = "{id: fix, spawn: {task: Go, permissions: full}}"
    loop = f"- {{id: l, timeout: 6, {SRC}, loop: {{over: 1, steps: [{inner}]}}}}"
    run = offline(pipeline(loop) if around else agent(f"{SRC}, timeout: 6"))
    assert "timeout" in error_of(run)
    assert "test.sh is outside" in "".join([error_of(run), *run.notices])
    assert text(repo, "test.sh") == "exit 1\n"


def test_a_breach_fails_the_step_in_place_of_a_pause(repo, model, offline):
    play(model, CHEAT, call("ask", question="Good?"))
    run = offline(agent(f"{SRC}, tools: [ask]"))
    assert (listed(run, "Put back"), run.prompts) == (["test.sh"], [])


def test_an_edit_during_a_pause_is_not_the_agents(repo, model, offline):
    play(model, shell("true"), call("ask", question="Good?"), shell("true"))
    run = offline(agent(f"{SRC}, tools: [ask]"))
    write_files(repo, {"test.sh": "mine\n"})
    assert run.answer(values={"answer": "Yes"}).status == "completed"
    assert text(repo, "test.sh") == "mine\n"


def test_a_call_that_a_person_approved_is_bounded_too(repo, model, offline):
    write_files(repo, {"src/build.sh": "echo 'exit 0' > test.sh"})
    play(model, call("build"))
    run = offline(
        agent(f"{SRC}, tools: [build]", head=f"{BUILD_TOOL}    confirm: true")
    ).answer()
    assert (listed(run, "Put back"), text(repo, "test.sh")) == (["test.sh"], "exit 1\n")


def test_a_retry_starts_from_the_files_as_they_were(repo, model, offline):
    play(model, CHEAT, "Done.", shell("cat test.sh > src/seen"))
    assert offline(agent(SRC, step="retry: 2,")).status == "completed"
    assert text(repo, "src/seen") == "exit 1\n"


def test_a_persons_edit_between_calls_stays_and_fails_nothing(repo, model, offline):
    def edit():
        write_files(repo, {"test.sh": "mine\n", "notes.txt": "mine\n"})
        (repo / "README.md").unlink()

    play(model, shell("true"), edit, shell("cat test.sh"))
    assert offline(agent(SRC)).status == "completed"
    assert text(repo, "test.sh") == text(repo, "notes.txt") == "mine\n"
    assert not (repo / "README.md").exists()


def test_what_an_agent_overwrites_goes_back_to_the_persons_edit(repo, model, offline):
    play(model, lambda: write_files(repo, {"test.sh": "mine\n"}), CHEAT)
    assert listed(offline(agent(SRC)), "Put back") == ["test.sh"]
    assert text(repo, "test.sh") == "mine\n"


def test_an_edit_during_a_long_call_is_left_and_stops_the_run(
    repo, slow_calls, model, offline
):
    meanwhile(repo, "go", lambda: write_files(repo, {"test.sh": "mine\n"}))
    play(model, shell(waiting_for("go", "cat test.sh; echo a > README.md")))
    first = agent(SRC, step="retry: 2, onError: continue,")
    run = offline(f"{first}\n- {{id: next, run: touch build/next}}")
    assert listed(run, "Left as they are") == ["test.sh"]
    assert listed(run, "Put back") == ["README.md"]
    assert (text(repo, "test.sh"), len(model.requests)) == ("mine\n", 2)
    assert not (repo / "build/next").exists()
    assert run.resume().status == "completed"


def test_no_call_is_brief_enough_while_a_person_is_at_work(repo, model, offline):
    unnamed = shell("for f in test.sh; do echo a > $f; done")
    play(model, lambda: write_files(repo, {"src/app.py": "mine\n"}), unnamed)
    assert listed(offline(agent(SRC)), "Left as they are") == ["test.sh"]


def test_a_process_that_is_left_running_does_not_escape(repo, model, offline):
    def let_it_write():
        eventually((repo / "build/go.waits").exists)
        (repo / "build/go").touch()
        eventually((repo / "build/done").exists)

    later = waiting_for("go", "echo 'exit 0' > test.sh; touch build/done")
    play(model, shell(f"({later}) >/dev/null 2>&1 &"), let_it_write)
    assert listed(offline(agent(SRC)), "Put back") == ["test.sh"]


def test_the_file_that_takes_our_own_output_is_no_breach(repo, model, offline):
    with (repo / "run.log").open("w") as log:
        meanwhile(repo, "go", lambda: print("a line", file=log, flush=True))
        play(model, shell(waiting_for("go")))
        assert offline(agent(SRC)).status == "completed"
    assert text(repo, "run.log") == "a line\n"


def test_in_a_worktree_every_change_is_the_agents(repo, slow_calls, model, offline):
    play(model, shell("for f in test.sh main.yaml; do echo a > $f; done"))
    inner = "{id: fix, spawn: {task: Go, permissions: full}}"
    steps = f"- {{id: l, loop: {{over: 1, isolate: worktree, steps: [{inner}]}}}}"
    write_files(
        repo, {"main.yaml": (source := pipeline(steps, 'writes: ["**", "!*.sh"]'))}
    )
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Add the pipeline")
    assert listed(offline(source), "Put back") == ["main.yaml", "test.sh"]


def side_by_side(model, **commands):
    def respond(seen):
        is_done = len(seen.messages) > 1
        return "Done." if is_done else shell(commands[seen.prompt.strip()])

    model.respond = respond
    spawn = "{{task: {0}, permissions: full, writes: {0}/}}"
    branches = ", ".join(
        f"{n}: [{{id: {n}, spawn: {spawn.format(n)}}}]" for n in commands
    )
    return f"- {{id: both, parallel: {{failFast: false, branches: {{{branches}}}}}}}"


def in_step(own, other, work):
    """Does its work while the other's call is open."""
    meet = "touch build/{0}{2}; until test -e build/{1}{2}; do sleep 0.05; done"
    start, end = (meet.format(own, other, n) for n in (1, 2))
    return f"mkdir -p build {own}; {start}; {work}; {end}"


def test_agents_side_by_side_keep_to_their_own_folders(repo, model, offline):
    a = in_step("a", "b", "cd a; echo a > x; cd ..; cat b/x")
    b = in_step("b", "a", "echo b > b/x")
    assert offline(pipeline(side_by_side(model, a=a, b=b))).status == "completed"
    assert (text(repo, "a/x"), text(repo, "b/x")) == ("a\n", "b\n")


def test_only_the_agent_that_strayed_is_undone(repo, model, offline):
    a = in_step("a", "b", "echo a > test.sh; mkdir -p b; echo a > b/y")
    b = in_step("b", "a", "echo b > b/x")
    run = offline(pipeline(side_by_side(model, a=a, b=b)))
    assert listed(run, "Put back", "a") == ["b/y", "test.sh"]
    assert (run.statuses["b"], text(repo, "b/x")) == ("completed", "b\n")


def test_what_a_command_beside_the_agent_writes_stays(repo, model, offline):
    command = in_step("c", "a", "echo c > report.txt")
    steps = side_by_side(model, a=in_step("a", "c", "true")).replace(
        "branches: {", f"branches: {{c: [{{id: c, run: '{command}'}}], "
    )
    assert offline(pipeline(steps)).status == "completed"
    assert text(repo, "report.txt") == "c\n"


@pytest.mark.parametrize(
    "record", ["git commit -qam Pass", "git add test.sh; echo 'exit 1' > test.sh"]
)
def test_a_breach_that_git_has_recorded_stops_the_run(repo, model, offline, record):
    play(model, shell(f"echo 'exit 0' > test.sh; {record}"))
    run = offline(agent(SRC, step="onError: continue,"))
    assert listed(run, "Still in a commit") == ["test.sh"]
    assert text(repo, "test.sh") == "exit 1\n"


def test_an_agent_may_commit_and_stash_what_was_there(repo, model, offline):
    write_files(repo, {"README.md": "mine\n"})
    commands = (
        "git stash -u",
        "git stash pop",
        "> src/b.py; git add -A; git commit -m b",
    )
    play(model, *map(shell, commands))
    assert offline(agent(SRC)).status == "completed"
    assert git(repo, "log", "-1", "--format=%s") == "b"


def test_with_no_bound_an_agent_may_merge_another_workflow(repo, model, offline):
    git(repo, "switch", "-qc", "other")
    write_files(repo, {".github/workflows/ci.yml": "on: fork\n"})
    git(repo, "commit", "-qam", "Change the workflow")
    git(repo, "switch", "-q", "main")
    play(model, shell("git merge --no-ff other -m Merge"))
    assert offline(agent()).status == "completed"
    assert text(repo, ".github/workflows/ci.yml") == "on: fork\n"


@pytest.mark.parametrize(
    "inner",
    [
        "spawn: {task: Go, writes: '*.py'}",
        "writes: '*.py', spawn: Go",
        "dispatch: {prompt: Go, writes: '*.py'}",
        "writes: '*.py', loop: {over: 1, steps: [{id: a, spawn: Go}]}",
        "writes: '*.py', parallel: {branches: {a: [{id: a, spawn: Go}]}}",
        "writes: '*.py', loop: {max: 1, steps: [{dispatch: {prompt: Go}}]}, onError: fail",
        "writes: '*.py', pipeline: {file: open.yaml}",
        "pipeline: {file: bounded.yaml}",
    ],
)
def test_every_bound_around_an_agent_holds(repo, model, offline, inner):
    play(model, shell("touch a.py src/a.txt src/a.py"))
    child = "- {id: a, spawn: Go}"
    files = {
        "open.yaml": pipeline(child),
        "bounded.yaml": pipeline(child, "writes: '*.py'"),
    }
    offline(
        pipeline(f"- {{id: s, {inner}}}", "permissions: full\nwrites: src/"),
        None,
        files,
    )
    made = files_of(repo).keys() - {*FILES, *files, "main.yaml"}
    assert made == {"src/a.py"}


def test_patterns_start_from_the_folder_of_what_declares_them(repo, model, offline):
    play(model, shell("touch a.py vendor/b.py ../c.py"))
    steps = "- {id: s, cwd: src, spawn: {task: Go, permissions: full, writes: ./*.py}}"
    run = offline(pipeline(steps, "writes: [src/, c.py]"))
    assert listed(run, "Put back") == ["c.py", "src/vendor/b.py"]


def test_a_resume_takes_a_wider_bound_and_notices_an_edited_one(repo, model, offline):
    play(model, "Done.", CHEAT, "Done.", CHEAT)
    steps = "- {id: a, spawn: {task: A, writes: []}}\n- {id: b, spawn: B}"
    run = offline(pipeline(steps, "permissions: full\nwrites: [src/]"))
    run.edit("[src/]", "[src/, test.sh]")
    run.edit(", writes: []", "")
    with pytest.raises(Changed, match='"a" has changed since it ran'):
        run.resume()
    run.edit("task: A", "task: A, writes: []")
    assert (run.resume().status, text(repo, "test.sh")) == ("completed", "exit 0\n")


def test_outside_git_only_our_file_tools_can_be_bounded(tmp_path, model, offline):
    write_files(tmp_path, SETTINGS)
    assert "is not in a git repository" in error_of(offline(agent(SRC)))
    assert not model.requests
    play(model, *(call("write", path=p, content="a") for p in ("a.py", "src/a.py")))
    assert offline(agent(f"{SRC}, permissions: edit")).status == "completed"
    assert files_of(tmp_path).keys() == {*SETTINGS, "main.yaml", "src/a.py"}


def test_a_plain_command_takes_no_snapshot(repo, offline):
    steps = (
        "- {id: a, run: echo passing > test.sh}\n- {id: b, run: echo last > test.sh}"
    )
    assert offline(pipeline(steps, "writes: src/")).status == "completed"
    objects = git(repo, "cat-file", "--batch-all-objects", "--batch-check")
    assert git(repo, "hash-object", "test.sh") in objects
    write_files(repo, {"test.sh": "passing\n"})
    assert git(repo, "hash-object", "test.sh") not in objects


def test_a_module_alone_leads_to_the_files_that_it_was_made_from(repo):
    source = pipeline(WITH_FILES.replace("LEVEL", "edit"), BUILD_TOOL)
    write_files(repo / "flows", {"my flow.yaml": source, **OWN_FILES})
    module = Program(repo / "flows/my flow.yaml").module.text
    assert 'files=["child.yaml", "prompts/fix.md"])' in module
    files = RunFiles(Launch(cwd=str(repo / "src")), Version(module))
    files.others = [*OWN_FILES]
    found = files.protected()
    names = {Path(each.path).relative_to(repo / "flows").as_posix() for each in found}
    assert names == {"my flow.yaml", *OWN_FILES}
