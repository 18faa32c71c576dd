"""In any repository, a run commits just its step's work, or fails with the cause."""

import os
import random

import pytest
import yaml

from tests.support.repositories import (
    add_submodule,
    clone,
    commit,
    git,
    new_repository,
    program,
    write,
)
from tests.support.sample_project import home, plain, repo  # noqa: F401

SEEDS = range(int(os.environ.get("SQUADRON_TEST_SEEDS", "16")))
KEYS = [".env", ".env.local", "app/.env.production", "deploy/prod.env", "id_ed25519"]
DESIGN = "project-documents/user/slices/101-slice.first.md"
REFUSAL = "the hook says no"
HOOKS = {
    "formats": (
        "pre-commit",
        "test ! -e work || grep -q tidy work || { echo tidy >> work; exit 1; }",
    ),
    "refuses": ("pre-commit", f"echo {REFUSAL}; exit 1"),
    "conventional": ("commit-msg", """head -1 "$1" | grep -Eq '^(chore: |Merge )'"""),
    "passes": ("pre-commit", "true"),
    "refuses the message": ("commit-msg", f"echo {REFUSAL}; exit 1"),
}


class Case:
    """A repository, a pipeline, and what the one should make of the other."""

    def __init__(self, seed, workspace):
        self.chance = chance = random.Random(seed)
        self.default = chance.choice(["main", "master", "develop", "release/next"])
        self.shape = ["round", "worktree", "each", "slice"][seed % 4]
        self.has_submodule = chance.random() < 0.4
        self.workspace = workspace = self._checkout(workspace)
        self.place = chance.choice(["default", "default", "feature", "detached"])
        if self.place != "default":
            how = ["--detach"] if self.place == "detached" else ["-c", "feature"]
            git(workspace, "switch", *how)
        if chance.random() < 0.3:
            git(workspace, "branch", "squadron")
        self.keys = chance.sample(KEYS, chance.randrange(3))
        for name in self.keys:
            write(workspace, name, "KEY=swordfish\n")
        # In turn, so that even a few seeds try each shape with several hooks.
        self.hook = [None, *HOOKS][seed // 4 % (len(HOOKS) + 1)]
        if self.hook:
            folder = chance.choice([".git/hooks", ".git/other hooks"])
            git(workspace, "config", "core.hooksPath", str(workspace.folder / folder))
            name, script = HOOKS[self.hook]
            program(workspace, f"{folder}/{name}", script)

    def _checkout(self, origin):
        write(origin, "kept", "old\n")
        write(origin, "doomed", "old\n")
        plan = "project-documents/user/architecture/100-slices.all.md"
        write(origin, plan, "1. [ ] **(101) First**\n")
        write(origin, DESIGN, "A design\n")
        write(origin, "project-documents/user/tasks/101-tasks.first.md", "- [x] Do\n")
        commit(origin, "Start")
        git(origin, "branch", "-m", self.default)
        if self.has_submodule:
            add_submodule(origin, new_repository(origin, "lib"), "lib")
        git(origin, "commit", "--allow-empty", "-m", "Later")
        if not (options := self.chance.choice([None, ["-q"], ["--depth=1"]])):
            return origin
        copy = clone(origin, *options)
        git(copy, "-c", "protocol.file.allow=always", "submodule", "update", "--init")
        return copy

    def pipeline(self):
        extras = ["echo KEY=swordfish > .env.test", "git init -q vendor/other", "true"]
        script = [
            "test -e lib/file" if self.has_submodule else "true",
            "echo new > work && echo new >> kept && rm doomed && touch .env.example",
            self.chance.choice(extras),
        ]
        work = {"id": "work", "run": " && ".join(script), "onError": "fail"}
        rounds = {"loop": {"max": 1, "commit_each_iteration": True, "steps": [work]}}
        spoil = {
            "id": "spoil",
            "when": "$job == bad",
            "run": "touch junk; echo junk >> kept; false",
        }
        batch = {"source": ["bad", "good"], "as": "job", "on_item_failure": "continue"}
        steps = {
            "round": [rounds],
            "worktree": [
                {
                    "id": "apart",
                    "loop": {"over": 1, "isolate": "worktree", "steps": [work]},
                }
            ],
            "each": [
                {"each": {**batch, "steps": [spoil]}},
                rounds,
            ],
            "slice": [{"branch": {"op": "enter"}}, work, {"branch": {"op": "merge"}}],
        }
        head = {"name": "main", "params": {"slice": "101"}}
        return yaml.safe_dump({**head, "steps": steps[self.shape]})

    @property
    def cause(self):
        """Why the run has to fail, if it has to."""
        if self.shape == "slice" and self.place != "default":
            return "a slice starts from"
        return REFUSAL if self.hook and self.hook.startswith("refuses") else None


def branches(workspace):
    rows = git(workspace, "branch", "--format=%(refname) %(objectname)").splitlines()
    return dict(row.split() for row in rows if row.startswith("refs/"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_commits_its_work_or_says_why_not(seed, repo, offline):  # noqa: F811
    case = Case(seed, repo)
    workspace = case.workspace
    start, before = git(workspace, "rev-parse", "HEAD"), branches(workspace)
    current = git(workspace, "branch", "--show-current")
    run = offline(case.pipeline(), cwd=str(workspace.folder))

    assert not git(workspace, "log", "--all", "HEAD", "-Sswordfish", "--oneline")
    assert all(map(workspace.exists, case.keys))
    moved = {ref for ref, tip in before.items() if branches(workspace)[ref] != tip}
    if case.cause:
        assert run.status == "failed" and case.cause in run.json["error"]
        assert git(workspace, "rev-parse", "HEAD") == start and not moved
        return
    assert run.status == "completed", run.json["error"]
    assert git(workspace, "branch", "--show-current") == current
    assert moved == ({f"refs/heads/{current}"} if current else set())
    changes = git(workspace, "diff", "--name-status", "--no-renames", start, "HEAD")
    assert changes == "A\t.env.example\nD\tdoomed\nM\tkept\nA\twork"
    assert git(workspace, "show", "HEAD:kept") == "old\nnew"
    tidied = "\ntidy" if case.hook == "formats" else ""
    assert git(workspace, "show", "HEAD:work") == f"new{tidied}"
    assert not git(workspace, "status", "--porcelain", "--untracked-files=no")
