"""After a gate, no step meets a file that an outsider's text wrote and the gate left out."""

import base64
import json
import shutil

import pytest

from squadron_gen.common.folders import state_dir
from squadron_gen.project.programs import Program
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task import unshown_files
from tests.support.model_server import Say, call, rewrite
from tests.support.private_files import PATH, git, put, repository

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")

GATE = {"id": "ok", "gate": "Go on?"}
BOXED = {"permissions": "sandboxed"}
STEERED = {"id": "steered", "run": "sh", "input": "$args.text", **BOXED}
PLANT = "mkdir -p build/deep; echo planted > build/deep/x"
LOOK = {"id": "look", "run": "cat build/deep/x || echo gone"}


@pytest.fixture
def start(offline, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    put(repository(tmp_path) / ".gitignore", "build/\n*.log\n")
    put(tmp_path / "build" / "mine", "mine\n")

    def run(text, *steps, files=None, **top):
        return offline(pipeline(*steps, **top), {"text": text}, files)

    return run


def pipeline(*steps, **top):
    args = {"text": {"type": "string", "default": "", "untrusted": True}}
    return json.dumps({"name": "main", "args": args, **top, "steps": steps})


def kept(run):
    folders = (state_dir() / "left-out").glob(f"{run.id}-*")
    return {
        str(path.relative_to(folder)): path
        for folder in folders
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def test_all_that_the_patch_lacks_is_moved_and_the_rest_stays(start, tmp_path):
    put(tmp_path / "build" / "edited", "mine\n")
    put(tmp_path / "quiet.txt", "quiet\n")
    put(tmp_path / "tool.so", "\0\1\2old")
    git(tmp_path, "add", "quiet.txt", "tool.so")
    git(tmp_path, "commit", "-m", "More")
    git(tmp_path, "update-index", "--assume-unchanged", "quiet.txt")
    text = rf"""{PLANT}
        echo more >> build/edited; echo more >> quiet.txt; echo shown > a.txt
        echo conftest.py >> .gitignore; echo x > conftest.py
        mkdir own; echo '*' > own/.gitignore; echo x > own/x.py
        echo x > .netrc; ln -s ../a.txt build/link; ln -s a.txt shown-link
        mkdir build/locked; echo x > build/locked/x; chmod 111 build/locked
        for f in tool.so new.so logo.png; do printf '\0\1\2' > $f; done
    """
    run = start(text, STEERED, GATE, LOOK)
    assert (tmp_path / "build/deep/x").exists()
    assert run.answer().json["steps"]["look"]["output"] == "gone"
    assert sorted(kept(run)) == [
        *(".netrc", "build/deep/x", "build/edited", "build/link", "build/locked/x"),
        *(
            "conftest.py",
            "new.so",
            "own/.gitignore",
            "own/x.py",
            "quiet.txt",
            "tool.so",
        ),
    ]
    assert kept(run)["build/edited"].read_text() == "mine\nmore\n"
    assert [path.name for path in (tmp_path / "build").iterdir()] == ["mine"]
    assert (tmp_path / "tool.so").read_text() == "\0\1\2old"
    assert run.lines("shown-link") == ["shown"] and (tmp_path / "logo.png").exists()
    assert "which no gate shows" in run.notices[0]


def test_a_file_that_a_worker_keeps_out_of_its_snapshots(start, tmp_path, monkeypatch):
    track = Session.track

    def as_on_a_worker(session, version):
        session.journal.put("clone", 1)
        track(session, version, is_own_clone=True)

    monkeypatch.setattr(Session, "track", as_on_a_worker)
    monkeypatch.setenv("DEPLOY_TOKEN", token := "f3a9c1d27b6e48059a1c")
    before = (tmp_path / "a.txt").read_text().strip()
    look = {"id": "look", "run": "cat a.txt"}
    encoded = base64.b64encode(token.encode()).decode()
    run = start(f"echo {encoded} | base64 -d > a.txt", STEERED, GATE, look)
    assert run.outcome.waiting[0].changes.count == 0
    assert (run.answer().output, list(kept(run))) == (before, ["a.txt"])


def test_ordinary_work_is_not_disturbed(start, tmp_path):
    install = {"id": "install", "run": "echo x > build/package", **BOXED}
    test = {"id": "test", "run": "cat build/deep/x; rm -r build/deep", **BOXED}
    caches = "mkdir __pycache__; printf '\\0\\1' > __pycache__/a.pyc"
    ship = {"id": "ship", "run": "cat build/package build/later | xargs"}
    run = start(f"{PLANT}; {caches}", install, STEERED, test, GATE, ship)
    assert run.json["steps"]["test"]["output"] == "planted"
    put(tmp_path / "build" / "later", "mine\n")
    assert (run.answer().output, run.notices) == ("x mine", [])
    assert not (tmp_path / "__pycache__").exists()


def test_a_folder_that_became_a_link_is_not_followed(start, tmp_path_factory):
    put((outside := tmp_path_factory.mktemp("outside")) / "x", "mine\n")
    swap = {
        "id": "swap",
        "run": f"rm -r build/deep; ln -s {outside} build/deep",
        **BOXED,
    }
    assert start(PLANT, STEERED, swap, GATE, LOOK).answer().output == "gone"
    assert (outside / "x").exists()


AROUND = {
    "group": {"steps": [STEERED]},
    "items": {"loop": {"over": [1, 2], "steps": [STEERED]}},
    "rounds": {"loop": {"max": 2, "until": "action.success", "steps": [STEERED]}},
    "parallel": {"parallel": {"branches": {"a": [STEERED]}}},
    "call": {"pipeline": {"file": "child.yaml", "args": {"text": "$args.text"}}},
}


@pytest.mark.parametrize("name", AROUND)
def test_a_step_is_known_inside_any_container(start, name):
    files = {"child.yaml": pipeline(STEERED).replace(', "untrusted": true', "")}
    run = start(PLANT, {"id": name, **AROUND[name]}, GATE, LOOK, files=files)
    assert run.answer().output == "gone"


def test_a_check_that_runs_again_on_the_edits_is_watched(start):
    check = {"id": "test", "run": "sh a.txt || true", "check": True, **BOXED}
    run = start(f"echo '{PLANT}' > a.txt", check, STEERED, GATE, LOOK)
    assert run.lines("build/deep/x") == ["planted"]
    assert run.answer().output == "gone"


def test_a_step_that_was_killed_is_not_missed(start, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(unshown_files, "_store_paths", lambda *_: None)
        run = start(PLANT, STEERED, GATE, LOOK)
    assert run.answer().output == "gone"


@pytest.mark.parametrize(("merges", "seen"), [(True, ["gone"]), (False, [])])
def test_hooks_after_a_gate_in_a_worktree(start, tmp_path, merges, seen):
    git(tmp_path, "add", ".gitignore")
    git(tmp_path, "commit", "-m", "Ignore")
    git(tmp_path, "config", "user.name", "Test")
    git(tmp_path, "config", "user.email", "test@example.com")
    hook = tmp_path / ".git" / "hooks" / "pre-commit"
    put(hook, f"#!/bin/sh\n({LOOK['run']}) > '{tmp_path}/hook.log'\n")
    hook.chmod(0o755)
    group = {"id": "work", "isolate": {"merge": merges}, "steps": [STEERED, GATE]}
    run = start(f"{PLANT}; echo b > a.txt", group).answer()
    assert (run.status, run.lines("hook.log")) == ("completed", seen)


def test_a_confirmed_tool_gets_only_what_its_question_showed(start, model):
    tools = {"look": {"description": "Look", "confirm": True}}
    tools["look"]["run"] = f"({LOOK['run']}) > seen.log"
    agent = {"agent": "anthropic", "model": "sonnet", "tools": ["look"]}
    model.queue(rewrite("build/deep/x", "planted\n"), call("look"), Say("Done"))
    run = start(
        "Go", {"id": "fix", "spawn": agent | {"task": "${args.text}"}}, tools=tools
    )
    assert run.lines("build/deep/x") == ["planted"]
    assert run.answer().lines("seen.log") == ["gone"]


def test_a_step_with_rounds_of_its_own(start, model):
    model.queue(rewrite("build/deep/x", "planted\n"), Say("Done"))
    own = {"prompt": "${args.text}", "model": "sonnet", "permissions": "edit"}
    own["loop"] = {"max": 1, "until": "action.success"}
    run = start("Go", {"id": "fix", "dispatch": own}, GATE, LOOK)
    assert run.lines("build/deep/x") == ["planted"]
    assert run.answer().output == "gone"


@pytest.mark.parametrize(
    ("address", "path", "is_it"),
    [
        ("work/work review#2", "work review", True),
        ("both@2/test/test", "both/*/test", True),
        ("sub/a/b", "sub/**", True),
        ("sub/test", "test", False),
        ("fix all", "fix", False),
    ],
)
def test_which_addresses_a_path_stands_for(address, path, is_it):
    assert unshown_files.is_among(address, [path]) == is_it


def test_an_ignored_document_lasts_until_the_gate(start, model):
    store = {"id": "store", "run": "echo ${args.text} > issue.log"}
    count = {"id": "count", "run": "cat issue.log"}
    agent = {"agent": "anthropic", "model": "sonnet", "task": "Tidy"}
    model.queue(Say("Done"))
    run = start(
        "Hi", store, count, GATE, {"id": "act", "spawn": agent, "permissions": "full"}
    )
    assert run.json["steps"]["count"]["output"] == "Hi"
    assert list(kept(run.answer())) == ["issue.log"]


def test_outside_git_a_gate_clears_nothing(start, tmp_path):
    shutil.rmtree(tmp_path / ".git")
    run = start(PLANT, STEERED, GATE, LOOK).answer()
    assert "no gate can show that" in run.json["steps"]["look"]["error"]
    assert run.lines("build/deep/x") == ["planted"]


@pytest.mark.parametrize("keys", [BOXED, {"trusts": "text"}])
def test_nothing_is_watched_where_no_step_counts_on_a_gate(tmp_path, keys):
    put(tmp_path / "main.yaml", pipeline(STEERED, GATE, LOOK | keys))
    assert "Exposure" not in Program(tmp_path / "main.yaml").module.code


def test_a_compiled_module_has_the_steps_too(here):
    here.write(pipeline(STEERED, GATE, LOOK))
    compiled = here.sq("compile", "main.yaml", "--stdout").stdout
    assert 'Exposure(writers=["steered"])' in compiled
