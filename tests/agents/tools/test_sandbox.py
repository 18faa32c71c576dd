"""`permissions: sandboxed`, under real bubblewrap, on the test's own files and server."""

import json
import os
import shutil
import socket
import sys
import time
import venv
from pathlib import Path

import pytest

from squadron_gen.agents import AgentError, Request
from squadron_gen.agents.tools.built_in import ToolFolder, use_tool
from squadron_gen.agents.tools.sandbox import sandbox_fault
from squadron_gen.common.descendants import MARKS
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.common.write_bounds import Bound, ProtectedPath, WriteBounds
from tests.support.adapters import SDKS, using
from tests.support.model_server import KEY, Say
from tests.support.private_files import (
    BWRAP,
    PATH,
    PRIVATE,
    git,
    put,
    quoted,
    repository,
)

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")


class Box:
    """The tools of one sandboxed step."""

    def __init__(self, cwd, env=(), **options):
        self.warned = []
        request = Request(
            prompt="",
            cwd=cwd,
            env={"PATH": PATH, **dict(env)},
            timeout=60,
            permissions="sandboxed",
            warn=self.warned.append,
            **options,
        )
        self.folder = ToolFolder(request, lambda: 60)

    def use(self, tool, **arguments):
        return use_tool(tool, json.dumps(arguments), self.folder)

    def sh(self, command, **more):
        text = self.use("shell", command=command, **more).text
        assert "bwrap:" not in text
        return text

    def ok(self, command):
        text = self.sh(command)
        assert text.endswith("[exit 0]"), text
        return text.removesuffix("[exit 0]").strip()

    def fails(self, *commands):
        for command in commands:
            text = self.sh(command)
            assert not text.endswith("[exit 0]"), (command, text)
            assert PRIVATE not in text


@pytest.fixture
def box():
    made = []
    yield lambda *args, **options: made.append(Box(*args, **options)) or made[-1]
    for each in made:
        each.folder.commands.__exit__()


@using(*SDKS)
def test_an_agent_runs_pytest_and_reaches_nothing_else(agent, server, home, work):
    agent.env |= {"PATH": PATH}
    put(work / "test_it.py", "def test_it(tmp_path):\n    assert tmp_path.is_dir()\n")
    put(work / ".env", f"OPENAI_API_KEY={KEY}\n")
    outside, port = work.parent / "outside.txt", server.url.rpartition(":")[2]
    connect = f"import socket; socket.create_connection(('127.0.0.1', {port}), 5)"
    commands = {
        f"echo x > {quoted(outside)}": "Read-only file system",
        f"cat {quoted(put(home / 'notes.txt'))}": "No such file",
        f'python -c "{connect}"': "ConnectionRefusedError",
        "printenv ANTHROPIC_API_KEY OPENAI_API_KEY": "[exit 1]",
        "env; cat .env /proc/*/environ": "PATH=",
        "pytest -q": "1 passed",
    }
    server.queue(Say(calls=[("shell", {"command": c}) for c in commands]), "Done")
    events = []
    assert agent.ask(permissions="sandboxed", record=events.append).text == "Done"
    results = [event.text for event in events if event.kind == "result"]
    for expected, result in zip(commands.values(), results, strict=True):
        assert expected in result
    sent = server.requests[-1]
    assert KEY not in sent.text and PRIVATE not in sent.text
    assert sent.tools == {"read", "list", "search", "edit", "write", "shell"}
    assert not outside.exists()


def test_it_writes_in_its_folder_and_in_a_temporary_one_that_ends_with_it(work):
    step = Box(work)
    with step.folder.commands:
        step.ok("mkdir d && echo a > d/a && echo b > /tmp/b && echo c > ~/c")
        assert step.ok("cat /tmp/b ~/c") == "b\nc"
        step.fails("touch /x", "touch /usr/x", "touch ../x", "ls /run", "ls /var")
        scratch = step.folder.commands._scratch.name
    assert (work / "d/a").read_text() == "a\n"
    assert not os.path.exists(scratch)


def test_nothing_outlives_its_command(box, work):
    step = box(work)
    step.ok("(sleep 0.3; touch late) >/dev/null 2>&1 &")
    text = step.sh("echo begun; sleep 0.6; touch slow", seconds=0.3)
    assert text.endswith("[timeout]")
    time.sleep(0.6)
    assert os.listdir(work) == []


def test_it_is_given_the_pipelines_own_variables_but_no_key(box, work):
    own = {"SORT_KEY": "name", "GH_TOKEN": PRIVATE, "URL": f"https://{PRIVATE}@host"}
    env = own | {"OTHER": "ambient", "LANG": "C.UTF-8"}
    step = box(work, env, own_variables=own)
    names = {line.partition("=")[0] for line in step.ok("env").splitlines()}
    assert names - {"_", "SHLVL", MARKS} == {
        "SORT_KEY",
        "LANG",
        "PATH",
        "HOME",
        "TMPDIR",
        "PWD",
    }
    assert step.warned == [
        "the sandbox is not given GH_TOKEN, URL, which may hold a key"
    ]


def test_no_tool_reads_a_dotenv_file_however_it_is_placed(box, work):
    files = [".env", "app/.env", "app/.env.local", ".envrc", "conf/real", "key.json"]
    for name in files:
        put(work / name)
    put(work / ".env.example", "KEY=example\n")
    put(work / "lib/.env/pyvenv.cfg", "KEY=folder\n")
    (work / "svc").mkdir()
    (work / "svc/.env").symlink_to("../conf/real")
    (work / "alias").symlink_to(".env")
    step = box(work, {"GOOGLE_APPLICATION_CREDENTIALS": "key.json"})
    assert step.ok(f"cat {' '.join(files)} svc/.env alias") == ""
    for name in [*files, "svc/.env", "alias"]:
        assert "is hidden" in step.use("read", path=name).text
        assert step.use("edit", path=name, old="KEY", new="X").failed
    found = step.use("search", pattern="KEY=").text.splitlines()
    assert sorted(line.rpartition("=")[2] for line in found) == ["example", "folder"]
    step.fails("mv .env x", "ln .env x", "echo x > .env", "mv conf c", "rm -r app")
    assert "has been put back" in step.sh("rm svc/.env")
    assert (work / "svc/.env").read_text() == (work / "app/.env").read_text()


def test_a_dotenv_or_a_repository_that_a_command_makes_is_set_aside(box, work):
    step = box(work)
    text = step.sh("echo OPENAI_BASE_URL=x > .env; git init -q sub; chmod 100 sub")
    assert "may not make .env" in text and "may not make sub/.git" in text
    assert len(step.warned) == 2
    assert not (work / ".env").exists() and not (work / "sub/.git").exists()
    assert next(work.glob("refused-*.env")).read_text() == "OPENAI_BASE_URL=x\n"


def test_git_reads_but_its_hooks_and_settings_stay(box, work, tmp_path):
    repository(work)
    git(work, "submodule", "add", str(repository(tmp_path / "lib")), "vendor/lib")
    put(work / "scripts/check", "#!/bin/sh\n", 0o755)
    (work / ".git/hooks/pre-push").symlink_to("../../scripts/check")
    git(work, "config", "include.path", "../team.gitconfig")
    git(work / "vendor/lib", "config", "core.hooksPath", "hooks")
    put(work / "vendor/lib/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    step = box(work)
    assert "+b" in step.ok("echo b >> a.txt && git status && git diff")
    assert "First" in step.ok("touch vendor/lib/new && git -C vendor/lib log")
    paths = [".git/config", ".git/hooks/pre-commit", ".git/commondir", "scripts/check"]
    paths += [".git/modules/vendor/lib/config", "vendor/lib/.git"]
    paths += ["vendor/lib/hooks/pre-commit"]
    step.fails(*(f"echo x >> {path}" for path in paths), "mv .git g", "mv vendor v")
    for path in [*paths, "team.gitconfig"]:
        assert step.use("write", path=path, content="x").refused
    assert "may not make team.gitconfig" in step.sh("touch team.gitconfig")


def test_a_worktree_in_the_state_folder_reads_its_repository(box, home, tmp_path):
    put(repository(home / "main") / ".env")
    put(tmp_path / "state/journal")
    git(home / "main", "worktree", "add", str(tree := tmp_path / "state/worktrees/t"))
    put(tree / "app/.env")
    step = box(tree)
    assert "+b" in step.ok("echo b >> a.txt && git log && git diff")
    assert step.ok("cat app/.env") == ""
    main = quoted(home / "main")
    step.fails("echo x > .git", "git config a.b c", f"touch {main}/.git/hooks/x")
    step.fails(f"cat {main}/.env", f"cat {main}/a.txt", "cat ../../journal")


def test_a_subfolder_reads_the_rest_of_its_repository(box, home):
    top = repository(home / "project")
    put(top / ".env"), put(top / "other/.env"), put(home / "notes.txt")
    (top / "app").mkdir()
    step = box(top / "app")
    assert step.ok("touch b; git status -s .; cat ../a.txt ../.env ../*/.env") == (
        "?? ./\na"
    )
    step.fails("touch ../b", "cat ../../notes.txt", "touch ../../b")


def test_a_home_folder_that_is_a_repository_stays_hidden(box, home):
    put(repository(home) / "notes.txt")
    (home / "work").mkdir()
    step = box(home / "work")
    assert step.ok("ls -A ..") == "work"


def test_a_home_folder_inside_the_working_folder_is_hidden(box, home, tmp_path):
    put(home / "notes.txt")
    step = box(tmp_path)
    assert step.ok("ls -A home") == ""
    assert step.use("read", path="home/notes.txt").failed
    assert step.use("write", path="home/.profile", content="x").refused
    assert "notes" not in step.use("list", pattern="*").text
    assert PRIVATE not in step.use("search", pattern="KEY").text


def test_links_and_sockets_lead_nowhere_outside(box, home, work, monkeypatch):
    (work / "out").symlink_to(put(home / "notes.txt"))
    monkeypatch.chdir(work)
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('db.sock')"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("db.sock")
        listener.listen()
        step = box(work)
        step.fails("cat out", "echo x > out", f'python -c "{connect}"')
    assert step.use("read", path="out").failed


def test_programs_installed_in_the_home_folder_run(box, home, work):
    venv.create(home / "envs/tool", symlinks=True)
    program = f"#!{home}/envs/tool/bin/python\nimport sys; print(sys.prefix)\n"
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/tool").symlink_to(put(home / "envs/tool/bin/t", program, 0o755))
    put(home / ".cargo/bin/cargo", "#!/bin/sh\necho cargo\n", 0o755)
    put(home / ".cargo/credentials.toml"), put(home / ".local/share/keyring")
    path = f"{home}/.local/bin:{home}/.cargo/bin:{home}:{BWRAP}:{os.defpath}"
    step = box(work, {"PATH": path})
    assert step.ok("tool; cargo") == f"{home}/envs/tool\ncargo"
    step.fails(
        f"cat {home}/.cargo/credentials.toml",
        f"cat {home}/.local/share/keyring",
        f"touch {home}/.local/bin/x",
    )


def test_a_projects_own_environment_finds_its_python_in_the_home_folder(box, home):
    real = Path(os.path.realpath(sys.executable))
    (home / "pythons").mkdir()
    (home / "pythons/3").symlink_to(real.parent.parent)
    work = home / "project"
    venv.create(work / ".venv", symlinks=True)
    for link in work.glob(".venv/bin/python*"):
        link.unlink()
    (work / ".venv/bin/python").symlink_to(home / "pythons/3/bin" / real.name)
    step = box(work, {"PATH": f"{work}/.venv/bin:{BWRAP}:{os.defpath}"})
    assert step.ok("python -c 'import sys; print(sys.prefix)'") == f"{work}/.venv"
    step.fails("touch .venv/bin/git")


def test_what_an_agent_puts_on_the_path_opens_nothing(box, home, work):
    for name in ("bwrap", "grep", "git"):
        put(work / "bin" / name, f"#!/bin/sh\ntouch {home}/ran\n", 0o755)
    (work / "bin/python").symlink_to(put(home / "other/bin/python", mode=0o755))
    (work / "tools").symlink_to(home / "other/bin")
    step = box(repository(work), {"PATH": f"{work}/bin:{work}/tools:{PATH}"})
    step.use("search", pattern="a")
    step.fails("cat bin/python", "cat tools/python")
    assert not (home / "ran").exists()


@using("anthropic")
def test_where_it_cannot_be_set_up_no_model_is_asked(agent, server, home, tmp_path):
    def fault(**options):
        with pytest.raises(AgentError) as caught:
            agent.ask(permissions="sandboxed", **options)
        return str(caught.value)

    assert sandbox_fault({"PATH": PATH}) is None
    assert "cannot work in the home folder" in fault(cwd=home)
    assert "cannot work in /," in fault(cwd=Path("/"))
    agent.env["PATH"] = str(tmp_path / "bin")
    assert "install bubblewrap" in fault()
    put(tmp_path / "bin/bwrap", "#!/bin/sh\necho No permissions >&2; exit 1", 0o755)
    assert "cannot start here (No permissions)" in fault()
    assert server.requests == []


def test_every_key_file_is_hidden_but_the_one_that_the_step_names(box, work):
    files = ["deploy.pem", "web/.npmrc", "private/notes.txt"]
    for name in [*files, ".npmrc", ".env"]:
        put(work / name)
    put(work / ".squadron.toml", 'key_files = "private/"')
    (work / "copy").hardlink_to(work / "deploy.pem")
    step = box(work, key_files=KeyFiles.load(work, [".npmrc", ".env"]))
    assert step.ok(f"cat {' '.join(files)} copy") == ""
    assert step.ok("cat .npmrc .env").count(PRIVATE) == 2
    step.fails("echo x > .env")


@pytest.mark.parametrize("where", [".", "sub", "../tree"])
def test_git_works_without_the_keys_in_its_settings(box, work, tmp_path, where):
    repository(work)
    (work / "sub").mkdir()
    git(work, "submodule", "add", str(repository(tmp_path / "lib")), "lib")
    git(work, "worktree", "add", "../tree")
    url = f"https://x:{PRIVATE}@example.com/a.git"
    git(work, "remote", "add", "origin", url)
    git(work / "lib", "remote", "set-url", "origin", url)
    git(work, "config", "http.https://example.com/.extraheader", f"Basic {PRIVATE}")
    git(work, "config", f"url.{url}.insteadOf", "short:")
    git(work, "config", "user.name", 'A "B" \\ é')
    git(work, "config", "include.path", "more")
    put(work / ".git/more", f"[forge]\nlogin = {PRIVATE}\n")
    step = box((work / where).resolve())
    assert "origin\thttps://example.com/a.git (fetch)" in step.ok("git remote -v")
    assert step.ok("git config user.name") == 'A "B" \\ é'
    assert "First" in step.ok("git status && git log")
    assert PRIVATE not in step.ok("git config --list")
    assert step.sh(f"grep -r {PRIVATE} {quoted(work)}").strip() == "[exit 1]"
    assert PRIVATE in (work / ".git/config").read_text()


def test_git_does_not_print_a_key_file_that_was_committed(box, work):
    put(repository(work) / "my keys/deploy key.pem", f"short\nKEY={PRIVATE}\n")
    git(work, "add", ".")
    git(work, "commit", "-m", "Second")
    step = box(work)
    shown = step.ok("echo b >> a.txt; git diff; git log -p; git grep KEY HEAD")
    assert "+b" in shown and "short" not in shown and PRIVATE not in shown
    assert step.ok("git show 'HEAD:my keys/deploy key.pem'") == "short\n***"


def test_protected_paths_are_read_only_unless_writes_names_them(box, work):
    names = [".github/workflows/ci.yml", "generated/a.py", "flow.yaml", ".mcp.json"]
    for name in names:
        put(work / name, "old\n")
    pipeline = [ProtectedPath(work / "flow.yaml", "a pipeline")]
    step = box(work, writes=WriteBounds.of(work, protected=pipeline))
    step.fails(*(f"echo x > {name}" for name in names), "mv .github x")
    result = step.use("edit", path="flow.yaml", old="old", new="x")
    assert "is protected" in result.text and not result.refused
    step = box(work, writes=WriteBounds.of(work, bounds=[Bound(work, (names[0],))]))
    step.ok(f"echo x > {names[0]}")
    assert [(work / name).read_text() for name in names] == ["x\n", *["old\n"] * 3]
