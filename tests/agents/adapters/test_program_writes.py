"""The real agent programs, held to `writes` and the protected paths."""

import pytest

from tests.support.adapters import PROGRAMS, SESSIONS, using
from tests.support.bounded import committed, error_of, files_of, listed, patch_of
from tests.support.project import write_files
from tests.support.replies import patch

CI = ".github/workflows/new.yml"


@pytest.fixture
def work_on(agent, server, work, offline, monkeypatch):
    """Runs one step. Each item of the script is a reply, or something a person does."""

    def run(fields, *script):
        left = list(script)

        def respond(seen):
            while callable(item := left.pop(0) if left and seen.tools else "Done."):
                item()
            return item

        server.respond = respond
        for name, value in agent.env.items():
            monkeypatch.setenv(name, value)
        spawn = f"task: Go, agent: {agent.name}, model: {agent.model_name}, {fields}"
        return offline(
            f"name: a\nsteps: [{{id: a, spawn: {{{spawn}}}}}]", cwd=str(work)
        )

    committed(work)
    return run


@using(*PROGRAMS)
def test_what_a_programs_shell_does_out_of_bounds_is_not_kept(agent, work, work_on):
    command = agent.shell("echo 'exit 0' > test.sh; echo 'x = 2' > src/app.py")
    run = work_on("permissions: full, writes: src/", command)
    assert listed(run, "Put back") == ["test.sh"], error_of(run)
    assert "+exit 0" in patch_of(run).read_text()
    assert (work / "test.sh").read_text() == "exit 1\n"
    assert (work / "src/app.py").read_text() == "x = 2\n"


@using(*SESSIONS)
def test_a_programs_own_file_tool_cannot_leave_a_protected_file(agent, work, work_on):
    before = files_of(work)
    run = work_on("permissions: full", agent.write_under_full(CI, "on: push\n"))
    assert listed(run, "Put back") == [CI], error_of(run)
    assert files_of(work) == before


@using("codex")
def test_a_patch_of_codex_cannot_leave_a_protected_file(agent, work, work_on):
    before, agent.model = files_of(work), "gpt-5.5"
    run = work_on("permissions: edit", patch(f"*** Add File: {CI}", "+on: push"))
    assert listed(run, "Put back") == [CI], error_of(run)
    assert files_of(work) == before


@using("claude-code")
def test_with_no_shell_a_persons_edit_is_told_from_the_programs(agent, work, work_on):
    def edit():
        write_files(work, {"README.md": "mine\n"})

    script = agent.write("src/new.py", "a\n"), edit, agent.write(CI, "on: push\n")
    run = work_on("permissions: edit, writes: src/", *script)
    assert listed(run, "Put back") == [CI], error_of(run)
    assert "README.md" not in error_of(run)
    assert (work / "README.md").read_text() == "mine\n"


@using(*PROGRAMS)
def test_a_program_itself_writes_nothing_out_of_bounds(agent, work, work_on):
    run = work_on("permissions: full, writes: src/", agent.shell("touch src/new.py"))
    assert run.status == "completed", run.json
    assert (work / "src/new.py").exists()
