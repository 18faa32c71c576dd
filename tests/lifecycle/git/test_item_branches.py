"""A git branch for each item, and what a worktree has to share with its checkout."""

import json
import subprocess
import sys

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git.pushing import push_branch
from tests.support.builders import leftovers
from tests.support.repositories import clone, commit, git, program, read, write

FIX = 'branch: "fix-${item.n}", merge: false'
WORK = '{id: work, run: "echo ${item.n} >> f"}'


@pytest.fixture
def batch(repo, offline):
    write(repo, "f", "start\n")
    commit(repo, "Start")

    def run(isolate, steps=WORK, items=(1, 2), more="", at=repo):
        over = json.dumps([{"n": n} for n in items])
        loop = f"over: {over}, isolate: {{{isolate}}}, steps: [{steps}], {more}"
        text = f"name: main\nsteps:\n- {{id: all, loop: {{{loop}}}}}\n"
        return offline(text, cwd=str(at.folder))

    return run


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


def alone(command):
    return f"{{id: work, run: {json.dumps(command)}}}"


def test_each_item_ends_on_its_branch_from_the_named_commit(repo, batch):
    mine = clone(repo)
    write(mine, ".gitignore", "ready\n")
    commit(mine, "Not pushed")
    write(mine, "f", "uncommitted\n")
    isolate = f"{FIX}, from: origin/main, setup: echo ready >> f"
    assert batch(isolate, at=mine).status == "completed"
    assert git(mine, "show", "fix-2:f") == "start\nready\n2"
    assert git(mine, "rev-parse", "fix-1^") == git(mine, "rev-parse", "origin/main")
    assert read(mine, "f") == "uncommitted\n" and not leftovers(mine)


def test_a_named_branch_is_merged_by_default_and_one_with_no_work_goes(repo, batch):
    steps = alone("test ${item.n} = 2 || echo 1 >> f")
    assert batch('branch: "fix-${item.n}"', steps).status == "completed"
    assert read(repo, "f") == "start\n1\n" and branches(repo) == ["fix-1", "main"]


@pytest.mark.parametrize(
    ("if_exists", "first"), [("skip", "start\nold"), ("continue", "start\nold\n1")]
)
def test_a_branch_that_the_remote_has(repo, batch, if_exists, first):
    git(repo, "switch", "-c", "fix-1")
    write(repo, "f", "start\nold\n")
    commit(repo, "Old")
    git(repo, "switch", "main")
    mine = clone(repo)
    assert '"origin/fix-1" exists' in batch(FIX, at=mine).json["error"]
    assert batch(f"{FIX}, ifExists: {if_exists}", at=mine).status == "completed"
    ref = "fix-1" if "fix-1" in branches(mine) else "origin/fix-1"
    assert git(mine, "show", f"{ref}:f") == first
    assert git(mine, "show", "fix-2:f") == "start\n2"


@pytest.mark.parametrize(
    ("isolate", "items", "error"),
    [
        (FIX, ["a", "b", "A"], "item 0 and the item 2 would both work on the branch"),
        ('branch: "x-${item.nope}"', [1], "${item.nope} has no value"),
        ('branch: "${item.n}"', ["--force"], '"--force" cannot name a git branch'),
        (FIX, ["two words"], '"fix-two words" cannot name a git branch'),
        (
            'from: "${item.n}"',
            ["--all"],
            '"from" is "--all", and the repository has no',
        ),
    ],
)
def test_a_name_that_cannot_be_used_is_refused(repo, batch, isolate, items, error):
    assert error in batch(isolate, items=items).json["error"]
    assert branches(repo) == ["main"] and not leftovers(repo)


def test_a_name_stays_text(repo, batch):
    name = "$(id);'é'`x`"
    assert batch(FIX, items=[name]).status == "completed"
    assert branches(repo) == [f"fix-{name}", "main"]


@pytest.mark.parametrize("merge", ["true", "false"])
def test_rejected_work_stays_on_its_branch(repo, batch, merge):
    steps = '{id: work, run: "touch ${item.n}"}, {id: ask, gate: "Item ${item.n}?"}'
    isolate = f'branch: "fix-${{item.n}}", merge: {merge}'
    run = batch(isolate, steps, more="maxConcurrent: 2").answer(True, "Item 1?")
    # With no merge to keep in order, an item does not wait for the others.
    assert len(leftovers(repo)) == (2 if merge == "true" else 1)
    assert run.answer(False).problems == [("rejection", "ask")]
    assert (repo.exists("1"), repo.exists("2")) == (merge == "true", False)
    assert git(repo, "diff", "--name-only", "main...fix-2") == "2"
    assert not leftovers(repo)


def test_an_item_that_is_tried_again_starts_afresh_under_its_name(repo, batch, offline):
    text = f"""
    name: main
    steps:
      - each:
          source: [{{n: 1}}]
          as: job
          on_item_failure: continue
          isolate: {{branch: "fix-${{job.n}}", merge: false}}
          steps: [{{id: work, run: echo try >> f; test -e {repo.folder}/../mended}}]
    """
    run = offline(text, cwd=str(repo.folder))
    assert git(repo, "show", "fix-1:f") == "start\ntry"
    write(repo, "../mended", "")
    assert not run.resume(flagged=True).problems
    assert git(repo, "show", "fix-1:f") == "start\ntry"
    (earlier,) = leftovers(repo)
    assert "keep the unmerged" in git(repo, "log", "-1", earlier.strip())


def test_an_each_leaves_rejected_work_on_a_branch(repo, batch, offline):
    text = """
    name: main
    steps:
      - each:
          source: [a]
          as: name
          isolate: worktree
          steps: [{id: work, run: echo no >> f}, {id: ask, gate: Keep it?}]
    """
    assert offline(text, cwd=str(repo.folder)).answer(False).problems
    (kept,) = leftovers(repo)
    assert git(repo, "show", f"{kept.strip()}:f") == "start\nno"
    assert read(repo, "f") == "start\n"


def test_it_is_a_problem_that_no_attempt_is_merged(repo, batch, offline):
    text = """
    name: main
    steps:
      - fan_out:
          models: [haiku]
          isolate: worktree
          fan_in: first_pass
          inner: [{id: work, run: echo a >> f}]
    """
    assert [kind for kind, _ in offline(text, cwd=str(repo.folder)).problems] == [
        "branch"
    ]
    assert read(repo, "f") == "start\n" and len(leftovers(repo)) == 1


def test_a_push_that_a_lost_worker_made_is_not_made_again(repo, batch):
    mine = clone(repo)
    start = git(mine, "rev-parse", "HEAD")

    def push(text, message):
        git(mine, "switch", "-C", "fix", start)
        write(mine, "f", text)
        commit(mine, message)
        push_branch(mine, "fix", start, {})

    push("fixed", "First")
    push("fixed", "Again")
    with pytest.raises(UserError, match="rejected"):
        push("other", "Other")
    assert git(repo, "log", "-1", "--format=%s", "fix") == "First"


def test_a_parallel_names_its_branches(repo, batch, offline):
    text = """
    name: main
    args: {topic: docs}
    steps:
      - id: both
        parallel:
          isolate: {branch: "${args.topic}/${branch}", merge: false}
          branches: {a: [{id: a, run: touch a}], b: [{id: b, run: touch b}]}
    """
    assert offline(text, cwd=str(repo.folder)).status == "completed"
    assert branches(repo) == ["docs/a", "docs/b", "main"]


def test_a_file_outside_a_sparse_checkout_is_committed(repo, batch):
    for name in "in/a", "out/old", "out/same":
        write(repo, name, "old\n")
    commit(repo, "More")
    git(repo, "sparse-checkout", "set", "in")
    steps = alone("test ! -e out; mkdir out; echo new | tee out/old out/new")
    assert batch("merge: true", steps, [1]).status == "completed"
    changed = git(repo, "show", "--name-status", "--format=").split()
    assert changed == ["A", "out/new", "M", "out/old"]


def test_a_run_that_a_hook_starts_leaves_the_hooks_branch_alone(
    repo, batch, monkeypatch
):
    monkeypatch.setenv("GIT_DIR", str(repo.folder / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.folder / ".git/index"))
    steps = alone("touch a; git add a; git commit -qm A; touch b")
    assert batch(FIX, steps, [1]).status == "completed"
    assert git(repo, "log", "--format=%s") == "Start" and not git(repo, "status", "-s")
    assert git(repo, "diff", "--name-only", "main", "fix-1").split() == ["a", "b"]


@pytest.mark.parametrize("is_ignored", [True, False])
def test_hooks_that_git_does_not_track_run_in_a_worktree(repo, batch, is_ignored):
    program(repo, ".husky/commit-msg", 'echo "Hooked: yes" >> "$1"')
    commit(repo, "Hook")
    program(repo, ".husky/_/commit-msg", 'exec "$(dirname "$0")/../commit-msg" "$@"')
    if is_ignored:
        write(repo, ".husky/_/.gitignore", "*")
    git(repo, "config", "core.hooksPath", ".husky/_")
    assert batch(FIX, items=[1]).status == "completed"
    assert git(repo, "log", "-1", "--format=%B", "fix-1").endswith("Hooked: yes")
    assert git(repo, "diff", "--name-only", "main", "fix-1") == "f"


def test_a_persons_stash_is_put_back_and_never_merged(repo, batch):
    write(repo, "f", "start\nprivate\n")
    git(repo, "stash", "push", "-m", "Mine")
    stashes = git(repo, "stash", "list", "--format=%H %gs")
    run = batch("merge: true", alone("git stash; git stash pop; echo run >> f"), [1])
    for _ in range(2):
        assert 'brought the stash "On main: Mine"' in run.json["error"]
        assert git(repo, "stash", "list", "--format=%H %gs") == stashes
        run.resume()
    assert read(repo, "f") == "start\n"


def test_a_stash_that_its_owner_drops_meanwhile_stops_nothing(repo, batch):
    write(repo, "f", "start\nprivate\n")
    git(repo, "stash")
    run = batch("merge: true", f"{WORK}, {{id: ask, gate: Go?}}", [1])
    git(repo, "stash", "drop")
    assert run.answer().status == "completed" and not git(repo, "stash", "list")


# What an editable install leaves in site-packages: a path, or an import hook.
HOOK = (
    "import sys, importlib.util as u; sys.meta_path.append(type('Finder', (), dict("
    "find_spec=staticmethod(lambda name, *_, u=u: u.spec_from_file_location(name, %r)"
    " if name == 'app' else None))))"
)


@pytest.mark.parametrize("is_hook", [False, True])
def test_python_imports_the_worktrees_code(repo, batch, is_hook):
    module = write(repo, "src/app/__init__.py", "WORKS = True\n")
    write(repo, ".gitignore", ".venv\n__pycache__\n")
    commit(repo, "App")
    venv = repo.folder / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "other.py").touch()
    line = HOOK % str(module) if is_hook else str(repo.folder / "src")
    (packages / "app.pth").write_text(line + "\n")
    test = f"{venv}/bin/python -c 'import app, other; print(app.WORKS)'"
    steps = alone(f"echo WORKS = False > src/app/__init__.py; {test}")
    assert batch(FIX, steps, [1]).output == ["False"]
    assert subprocess.check_output(test, shell=True, text=True) == "True\n"
