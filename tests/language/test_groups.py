"""A step with only `steps`."""

from tests.support.repositories import git, tracked


def test_one_condition_and_one_environment_hold_for_all(offline):
    text = """
name: main
args: {go: true}
steps:
  - id: both
    when: $args.go
    env: {WORD: hello}
    steps:
      - {id: first, run: echo $WORD}
      - {id: never, when: "!$args.go", run: "false"}
  - {id: after, transform: [$both.status, $both.json, $first.stdout]}
"""
    assert offline(text).output == ["completed", "hello", "hello"]
    assert offline(text, {"go": False}).output == ["skipped", None, None]


def test_a_no_and_a_restart_reach_out_of_it(offline):
    run = offline("""
name: main
steps:
  - {id: draft, run: echo draft >> log}
  - steps:
      - id: ask
        gate: Good?
        restart: {step: draft, when: "!$ask.approved", maxRestarts: 1}
  - {id: publish, run: echo publish >> log}
""")
    run.answer(False).answer(False)
    assert (run.lines(), run.statuses["publish"]) == (["draft", "draft"], "skipped")


def test_retry_takes_it_whole(offline):
    run = offline("""
name: main
steps:
  - retry: {maxAttempts: 3, delayMs: 1}
    steps:
      - {id: count, run: "echo x >> log; wc -l < log"}
      - {when: $count < 2, fail: Too few}
""")
    assert (run.status, run.lines()) == ("completed", ["x", "x"])


APART = """
name: main
steps:
  - id: change
    isolate: %s
    steps:
      - {id: write, run: touch made}
      - {id: ask, gate: Keep?}
  - {id: after, transform: [$change.status, $write.status]}
"""


def test_its_worktree_is_merged_only_after_a_yes(in_repo, repo):
    rejected = in_repo(APART % "worktree").answer(False)
    assert (rejected.statuses["after"], tracked(repo)) == ("skipped", {"README"})
    run = in_repo(APART % "worktree")
    assert not (repo.folder / "made").exists()
    assert run.answer().output == ["completed", "completed"]
    assert "made" in tracked(repo)
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_it_may_keep_a_branch_and_is_skipped_once_that_exists(in_repo, repo):
    text = APART % "{branch: side, merge: false, ifExists: skip}"
    in_repo(text).answer()
    assert "made" in tracked(repo, "side") and "made" not in tracked(repo)
    assert in_repo(text).output == ["skipped", None]
