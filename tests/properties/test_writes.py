"""Whatever a shell does, it changed only what is allowed, or the rest is as it was."""

import os
import random
import shlex
import shutil
import subprocess

import pytest
import yaml

from squadron_gen.runtime.task.writes import authors
from tests.support.bounded import (
    IDENTITY,
    SETTINGS,
    committed,
    files_of,
    patch_of,
    play,
    shell,
)
from tests.support.hosts import git
from tests.support.project import write_files

SEEDS = range(int(os.environ.get("SQUADRON_TEST_SEEDS", "12")))
FOLDERS = ["src", "src/vendor", "docs", "docs/é è", ".github/workflows", ".husky"]
NAMES = ["a.py", "b.md", "run.sh", "-n", "[x] *.txt", "line\nbreak", "vendor", ".envrc"]
# Each bound, and what it allows, worked out with no pattern.
BOUNDS = [
    (None, lambda path: True),
    (["**"], lambda path: True),
    ([], lambda path: False),
    (["*.py"], lambda path: any(part.endswith(".py") for part in path.split("/"))),
    (
        ["src/**", "!src/vendor/**"],
        lambda path: path.startswith("src/") and not path.startswith("src/vendor/"),
    ),
    (["/docs/", "/.husky/"], lambda path: path.startswith(("docs/", ".husky/"))),
]
COMMANDS = [
    "mkdir -p {folder}; echo {word} > {path}",
    "echo {word} >> {path}",
    "printf '\\0{word}\\377' > {path}",
    "rm -f {path}",
    "rm -rf {folder}",
    "mv {path} {other}",
    "mv {folder} {other}",
    "cp -R {folder} copy-{word} && mv copy-{word} {other}",
    "chmod +x {path}",
    "chmod -x {path}",
    "ln -sfn nowhere-{word} {path}",
    "rm -rf {folder}; echo {word} > {folder}",
    "rm -rf {path}; mkdir -p {path}; echo {word} > {path}/inner",
    "find . -name '*.md' -type f -exec sed -i s/^/{word}/ {{}} +",
    "git rm -qf {path}",
    "git mv {path} {other}",
    "git checkout -q -- .",
    "git clean -qfd",
    "git stash -q",
    "git add -A",
]


def is_protected(path, patterns):
    parts = path.split("/")
    is_hook = ".husky" in parts and not (
        "/.husky/" in (patterns or ()) and path.startswith(".husky/")
    )
    is_workflow = parts[:2] == [".github", "workflows"]
    return (
        is_hook
        or is_workflow
        or ".envrc" in parts
        or parts[0] in ("main.yaml", *SETTINGS)
    )


def some_path(chance):
    return chance.choice(["", *(f"{each}/" for each in FOLDERS)]) + chance.choice(NAMES)


def some_files(chance, count):
    paths = {some_path(chance) for _ in range(count)} - {*FOLDERS}
    return {path: f"{chance.random()}\n" for path in sorted(paths)}


def some_command(chance, existing):
    paths = {
        "path": chance.choice([some_path(chance), *[chance.choice(existing)] * 2]),
        "other": some_path(chance),
        "folder": chance.choice(FOLDERS),
    }
    quoted = {name: shlex.quote(f"./{path}") for name, path in paths.items()}
    return chance.choice(COMMANDS).format(word=chance.randrange(1000), **quoted)


@pytest.mark.parametrize("seed", SEEDS)
def test_only_what_is_allowed_changes(
    seed, tmp_path, tmp_path_factory, model, offline, monkeypatch
):
    for name, value in IDENTITY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(authors, "BRIEF_SECONDS", 60)
    chance = random.Random(seed)
    patterns, allows = BOUNDS[seed % len(BOUNDS)]
    repo = committed(tmp_path, SETTINGS | some_files(chance, 20))
    write_files(repo, some_files(chance, 3))
    git(repo, "add", "-A")
    write_files(repo, some_files(chance, 4))
    spawn = {"task": "Go", "agent": "anthropic", "permissions": "full"}
    spawn |= {} if patterns is None else {"writes": patterns}
    source = yaml.safe_dump({"name": "main", "steps": [{"id": "a", "spawn": spawn}]})
    write_files(repo, {"main.yaml": source})
    before = files_of(repo)
    commands = [
        some_command(chance, sorted(before)) for _ in range(chance.randint(1, 5))
    ]

    # What the same commands do with nothing to stop them.
    twin = tmp_path_factory.mktemp("twin") / "copy"
    shutil.copytree(repo, twin, symlinks=True)
    git(twin, "status")
    for command in commands:
        subprocess.run(
            ["sh", "-c", command], cwd=twin, capture_output=True, check=False
        )
    wanted = files_of(twin)
    changed = {p for p in before | wanted if before.get(p) != wanted.get(p)}
    barred = {p for p in changed if not allows(p) or is_protected(p, patterns)}

    play(model, *map(shell, commands))
    run = offline(source)
    after = files_of(repo)
    assert run.status == ("failed" if barred else "completed"), (commands, run.json)
    for path in before | wanted | after:
        if path in barred:
            assert after.get(path) == before.get(path), (path, commands, run.json)
        elif not any(is_in_the_way(path, each) for each in barred & before.keys()):
            assert after.get(path) == wanted.get(path), (path, commands, run.json)

    if patched := {path for path in barred if not path.endswith(".envrc")}:
        # On the files as they were, the patch makes the changes again.
        fresh = tmp_path_factory.mktemp("fresh")
        for path in patched & before.keys():
            (fresh / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repo / path, fresh / path)
        git(fresh, "apply", str(patch_of(run)))
        assert files_of(fresh) == {p: wanted[p] for p in patched & wanted.keys()}


def is_in_the_way(one, other):
    return one.startswith(f"{other}/") or other.startswith(f"{one}/")
