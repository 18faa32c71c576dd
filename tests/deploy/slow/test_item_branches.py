"""Items wait in their worktrees while the worker is replaced, and end on the remote."""

import pytest

from tests.support.hosts import git

pytestmark = pytest.mark.slow

BATCH = """
deploy: {git: {name: Bot, email: bot@example.invalid}}
steps:
  - id: issues
    loop:
      over: [{number: 1}, {number: 2}, {number: 3}]
      maxConcurrent: 3
      isolate:
        branch: fix-${item.number}
        from: origin/main
        merge: false
        ifExists: skip
        setup: mkdir __pycache__
      steps:
        - id: fix
          run: echo fix >> "$STEPS"; echo ${item.number} > fixed.txt
        - {id: approve, gate: "Fix ${item.number}?"}
        - {id: use, run: test -d __pycache__; cat fixed.txt}
"""


def test_two_approved_branches_are_pushed_by_a_new_worker(site):
    site.pipeline(BATCH)
    site.push()
    main = git(site.remote, "rev-parse", "main")
    first = site.worker()
    site.deploy()
    halted = site.sq("run", "main.yaml", "--deployment", code=2).json
    tokens = {gate["prompt"]: gate["resumeToken"] for gate in halted["waiting"]}
    assert len(tokens) == 3
    first.destroy()
    second = site.worker()

    def answer(number, word, code):
        token = tokens[f"Fix {number}?"]
        return site.resume("--token", token, "--approve", word, code=code).json

    answer(1, "yes", 2)
    answer(2, "no", 2)
    done = answer(3, "yes", 3)

    assert (done["output"][0], done["output"][2]) == (1, 3)
    branches = git(site.remote, "branch", "--format=%(refname:short)").split()
    assert branches == ["fix-1", "fix-3", "main"]
    assert (
        git(site.remote, "rev-parse", "main", "fix-1^", "fix-3^").split() == [main] * 3
    )
    assert git(site.remote, "show", "fix-3:fixed.txt") == "3"
    rejected = f"refs/squadron-unmerged/{done['runId']}/fix-2"
    assert git(site.remote, "show", f"{rejected}:fixed.txt") == "2"
    assert site.steps() == ["fix"] * 3
    assert not list(second.folder.rglob("fixed.txt"))
