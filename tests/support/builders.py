"""A plan whose slices are ready to build, and scripted agents who build them."""

import json
import re

from tests.support.model_server import Fail, Say
from tests.support.repositories import PLAN, USER, commit, git, write
from tests.support.team import FAIL, PASS

NAMES = {101: "top-words", 102: "stop-words", 103: "json-output"}


def tasks_file(index):
    return f"{USER}/tasks/{index}-tasks.{NAMES[index]}.md"


def make_ready(workspace, needs=None):
    """Give each slice a design and tasks that have passed review."""
    for index, name in NAMES.items():
        wanted = (needs or {}).get(index, [])
        design = f"---\ndependencies: {wanted}\n---\n\nThe design.\n"
        write(workspace, f"{USER}/slices/{index}-slice.{name}.md", design)
        write(workspace, tasks_file(index), "- [ ] Build it\n")
        for kind in ("slice", "tasks"):
            path = f"{USER}/reviews/{index}-review.{kind}.{name}.md"
            write(workspace, path, "---\nverdict: PASS\n---\n")
    commit(workspace, "Plan the slices")


def leftovers(workspace):
    """The worktrees and branches that runs have made and not removed."""
    trees = git(workspace, "worktree", "list").splitlines()[1:]
    return trees + git(workspace, "branch", "--list", "squadron/*").splitlines()


class Builders:
    """Writes a slice's module and ticks its boxes. Other work is left to `team`."""

    def __init__(self, team):
        self.team, self.built = team, []
        self.failing, self.rejected, self.ticks = set(), set(), True
        self.before = lambda index: None

    def __call__(self, seen):
        if "tool_result" in json.dumps(seen.messages[-1]):
            return "Done."
        prompt = seen.prompt
        if "The JSON schema for your reply" in prompt and "tally/slice_" in prompt:
            is_bad = any(f"tally/slice_{n}" in prompt for n in self.rejected)
            return FAIL if is_bad else PASS
        if "Bring the task files" in prompt or "Under review: tally/slice_" in prompt:
            return "Nothing to change."
        if not (found := re.search(r"# Phase 6.*?Slice (\d+):", prompt, re.DOTALL)):
            return self.team(seen)
        self.built.append(index := int(found[1]))
        self.before(index)
        if index in self.failing:
            return Fail(400)
        box = {"path": PLAN, "old": f"[ ] **({index})", "new": f"[x] **({index})"}
        calls = [
            ("write", {"path": f"tally/slice_{index}.py", "content": f"N = {index}\n"}),
            ("read", {"path": tasks_file(index)}),
            ("write", {"path": tasks_file(index), "content": "- [x] Build it\n"}),
            ("edit", box),
        ]
        return Say(calls=tuple(calls if self.ticks else calls[:1]))
