import os

from squadron_gen.lifecycle.git.snapshots import snapshot, taking_snapshots
from tests.support.repositories import commit, git, program, read, tracked, write


def git_files(repo):
    files = (path for path in (repo.folder / ".git").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "objects" not in path.parts}


def test_it_has_the_working_files_and_changes_only_objects(repo):
    for name in "kept", "edited", "deleted", "staged", ".gitignore":
        write(repo, name, "ignored\n")
    commit(repo, "Start")
    git(repo, "config", "core.splitIndex", "true")
    write(repo, "staged", "in the index\n")
    git(repo, "add", "staged")
    for name in "edited", "staged", "new/*", "ignored":
        write(repo, name, "now\n")
    (repo.folder / "deleted").unlink()
    program(repo, ".git/hooks/post-index-change", "touch .git/hook-ran")
    before = git_files(repo)
    tree = snapshot(repo)
    assert git_files(repo) == before
    assert tracked(repo, tree) == {".gitignore", "kept", "edited", "staged", "new/*"}
    assert git(repo, "show", f"{tree}:staged").strip() == "now"
    assert "ignored" in tracked(repo, snapshot(repo, ["ignored", "../outside"]))


def test_no_key_file_becomes_an_object(repo):
    write(repo, ".npmrc", "registry=here\n")
    write(repo, ".squadron.toml", 'key_files = "vault.txt"\n')
    commit(repo, "Start")
    names = [".npmrc", ".env", "deploy/server.pem", "vault.txt"]
    for name in names:
        write(repo, name, f"made-up key of {name}\n")
    with taking_snapshots(repo) as snapshots:
        taken = snapshots.take(also=[repo.folder / ".env"])
    assert sorted(taken.left_out) == sorted(names)
    listing = git(repo, "cat-file", "--batch-all-objects", "--batch-check")
    assert not any(git(repo, "hash-object", name).strip() in listing for name in names)


def test_it_works_with_no_commit_and_with_any_name(repo):
    names = [os.fsdecode(b"caf\xe9"), "line\nbreak", ":(top)a", "-b"]
    for name in names:
        write(repo, name, "a\n")
    git(repo, "init", "inner")
    with taking_snapshots(repo) as snapshots:
        taken = snapshots.take()
        assert snapshots.entries(taken.tree).keys() == {*names}
    assert taken.left_out == ("inner/",)


def test_it_works_in_the_middle_of_a_merge(repo):
    write(repo, "a", "base\n")
    commit(repo, "Start")
    for branch in "one", "two":
        git(repo, "switch", "-c", branch, "main")
        write(repo, "a", f"{branch}\n")
        commit(repo, branch)
    assert repo.run(["git", "merge", "one"]).exit_code == 1
    assert git(repo, "show", f"{snapshot(repo)}:a").strip() == read(repo, "a").strip()
    assert git(repo, "ls-files", "--unmerged")


def test_a_hooks_variables_do_not_lead_it_to_another_checkout(repo, tmp_path):
    write(repo, "a", "a\n")
    elsewhere = repo.with_env(GIT_DIR=str(tmp_path), GIT_INDEX_FILE=str(tmp_path / "i"))
    assert tracked(repo, snapshot(elsewhere)) == {"a"}
