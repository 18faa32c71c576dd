"""What the lifecycle tests share."""

import json
import subprocess
from dataclasses import replace

from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.git.commits import commit_all, phase_message
from squadron_gen.lifecycle.reviews.basis import find_basis
from squadron_gen.lifecycle.reviews.reviewing import (
    Reply,
    finish_review,
    prepare_review,
)
from squadron_gen.lifecycle.serialisation import from_json, to_json

USER = "project-documents/user"
PLAN = f"{USER}/architecture/100-slices.word-counts.md"
ARCH = f"{USER}/architecture/100-arch.word-counts.md"
DESIGN = f"{USER}/slices/101-slice.top-words.md"


def git(workspace, *args):
    done = subprocess.run(
        ["git", *args],
        cwd=workspace.folder,
        env=workspace.env,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.strip()


def commit(workspace, message):
    git(workspace, "add", "-A")
    git(workspace, "commit", "-m", message)


def commit_phase(workspace, phase, slice, iteration=0):
    return commit_all(workspace, phase_message(phase, slice, iteration))


def write(workspace, name, text):
    path = workspace.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(workspace, name):
    return (workspace.folder / name).read_text(encoding="utf-8-sig")


def append(workspace, name, text):
    write(workspace, name, read(workspace, name) + text)


def program(workspace, name, script):
    write(workspace, name, f"#!/bin/sh\n{script}\n").chmod(0o755)


def header(workspace, name):
    return front_matter.fields(read(workspace, name))


def as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def journaled(value):
    """The value as a resumed run would get it, which must be the same."""
    back = from_json(type(value), json.loads(json.dumps(to_json(value))))
    assert back == value
    return back


def reply(verdict, *findings):
    """A Markdown reply. Each finding is (severity, title, category, location)."""
    parts = [
        f"### [{s}] {t}\ncategory: {c}\nlocation: {p}\n" for s, t, c, p in findings
    ]
    return "\n".join([f"## Summary\n{verdict}\n\n## Findings\n", *parts])


def prepare(workspace, template, inputs, since=None, **options):
    basis = find_basis(workspace, template, inputs, since=since)
    return prepare_review(workspace, basis, inputs, **options)


def finish(workspace, prepared, *answers):
    return finish_review(workspace, prepared, [Reply(a, "model-1") for a in answers])


def review(workspace, answer, template="slice", inputs=None, **options):
    prepared = prepare(workspace, template, inputs or {"slice": "101"}, **options)
    return journaled(finish(workspace, journaled(prepared), answer))


def subjects(workspace, *revisions):
    """The subjects of the commits, oldest first."""
    return git(workspace, "log", "--reverse", "--format=%s", *revisions).splitlines()


def tracked(workspace, revision="HEAD"):
    return set(git(workspace, "ls-tree", "-r", "--name-only", revision).splitlines())


def new_repository(beside, name):
    """A repository with one commit, next to the workspace's folder."""
    made = replace(beside, folder=beside.folder.with_name(name))
    write(made, "file", "first\n")
    git(made, "init", "-b", "main", "--template=")
    commit(made, "Start")
    return made


def add_submodule(workspace, source, path):
    allowed = ("-c", "protocol.file.allow=always")
    git(workspace, *allowed, "submodule", "add", str(source.folder), path)
    git(workspace, *allowed, "submodule", "update", "--init", "--recursive")
    commit(workspace, f"Add {path}")
    return replace(workspace, folder=workspace.folder / path)


def clone(workspace, *options):
    copy = replace(workspace, folder=workspace.folder.with_name("clone"))
    git(workspace, "clone", *options, workspace.folder.as_uri(), str(copy.folder))
    return copy
