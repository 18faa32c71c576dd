"""Which finished steps run again after `--accept-changes` has redone an earlier one."""

import pytest

from tests.support.repositories import git, read, tracked

PIPELINE = """
name: main
steps:
  - {id: note, run: echo first}
  - {id: write, run: echo one > a.txt}
  - {id: count, run: echo count >> $HOME/log}
  - {id: save, run: git add a.txt && git commit -q --allow-empty -m Work}
  - {id: tell, run: git log -1 --format=%s >> $HOME/log}
"""


def test_steps_after_one_that_now_writes_other_files_run_again(in_repo, repo, home):
    run = in_repo(PIPELINE)
    run.edit("echo one", "echo two")
    assert run.resume(accept_changes=True).status == "completed"
    assert (
        git(repo, "show", "HEAD:a.txt").strip() == read(repo, "a.txt").strip() == "two"
    )
    assert (home / "log").read_text().split() == ["count", "Work"] * 2


def test_so_do_those_after_a_new_commit(in_repo, home):
    run = in_repo(PIPELINE)
    run.edit("-m Work", "-m Better")
    run.resume(accept_changes=True)
    assert (home / "log").read_text().split() == ["count", "Work", "Better"]


@pytest.mark.parametrize(
    "old, new", [("echo first", "echo second"), ("echo one", "echo 'one'")]
)
def test_they_are_kept_if_it_leaves_the_files_as_they_were(in_repo, home, old, new):
    run = in_repo(PIPELINE)
    run.edit(old, new)
    assert run.resume(accept_changes=True).status == "completed"
    assert (home / "log").read_text().split() == ["count", "Work"]


def test_a_later_loop_whose_worktrees_are_merged_is_kept(in_repo, repo, home):
    run = in_repo("""
name: main
steps:
  - {id: write, run: echo one > a.txt}
  - {id: save, commit: Work}
  - id: all
    loop:
      over: [b]
      isolate: worktree
      steps: [{id: more, run: "touch ${item}.txt; echo more >> $HOME/log"}]
""")
    run.edit("echo one", "echo two")
    assert run.resume(accept_changes=True).status == "completed"
    assert not git(repo, "status", "--porcelain")
    assert (home / "log").read_text() == "more\n"


def test_files_that_a_failed_try_changed_count(in_repo, repo, home):
    run = in_repo(PIPELINE)
    run.edit("echo one > a.txt", "echo two > a.txt; test -f $HOME/ok")
    for _ in range(2):
        assert run.resume(accept_changes=True).status == "failed"
    (home / "ok").touch()
    assert run.resume().status == "completed"
    assert git(repo, "show", "HEAD:a.txt").strip() == "two"


def test_so_do_those_of_a_try_that_was_cut_off(in_repo, repo):
    run = in_repo(PIPELINE)
    run.edit("echo one > a.txt", "echo two > a.txt; false")
    run.resume(accept_changes=True)
    run.edit("; false", "")
    assert run.resume_after_crash().answer().status == "completed"
    assert git(repo, "show", "HEAD:a.txt").strip() == "two"


FLAGGING = """
name: main
steps:
  - {id: write, run: echo one > a.txt}
  - id: all
    loop:
      over: [b, c, d]
      onItemError: continue
      steps: [{id: more, run: "touch ${item}.txt; test ! -f $HOME/${item}"}]
  - {id: save, commit: Work}
  - {id: count, run: echo count >> $HOME/log}
"""


def test_a_later_item_that_fails_again_is_set_aside_again(in_repo, repo, home):
    (home / "c").touch()
    run = in_repo(FLAGGING)
    run.edit("echo one", "echo two")
    assert run.resume(accept_changes=True).resume().status == "completed"
    assert tracked(repo) == {"README", "a.txt", "b.txt", "d.txt"}
    assert git(repo, "show", "HEAD:a.txt").strip() == "two"
    assert not git(repo, "status", "--porcelain")
    assert (home / "log").read_text() == "count\n" * 2


def test_a_flagged_item_that_is_set_aside_again_repeats_nothing(in_repo, repo, home):
    (home / "c").touch()
    run = in_repo(FLAGGING).resume(flagged=True)
    assert (home / "log").read_text() == "count\n"
    (home / "c").unlink()
    assert run.resume(flagged=True).resume().problems == []
    assert "c.txt" in tracked(repo)
    assert (home / "log").read_text() == "count\n" * 2


def test_what_it_has_committed_stays_and_so_counts(in_repo, home):
    (home / "c").touch()
    commits = "git commit -q --allow-empty -m Part; touch"
    in_repo(FLAGGING.replace("touch", commits)).resume(flagged=True)
    assert (home / "log").read_text() == "count\n" * 2
