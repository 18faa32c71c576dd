"""A worktree's Python imports the worktree's code, after a real `pip install -e`."""

import json
import subprocess
import sys
import sysconfig

import pytest

from tests.support.repositories import commit, write

pytestmark = pytest.mark.slow

PROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "app"
version = "1"
"""


@pytest.mark.parametrize("has_init", [True, False], ids=["package", "namespace"])
@pytest.mark.parametrize("package", ["app", "src/app"], ids=["flat", "src"])
def test_python_imports_the_worktrees_code(repo, offline, package, has_init):
    write(repo, "pyproject.toml", PROJECT)
    write(repo, ".gitignore", ".venv\n__pycache__\n*.egg-info\n")
    write(repo, f"{package}/core.py", "WORKS = True\n")
    if has_init:
        write(repo, f"{package}/__init__.py", "")
    # A script's own folder is on its path, and the current one is not.
    write(repo, "tests/show.py", "from app.core import WORKS\nprint(WORKS)\n")
    commit(repo, "App")
    venv = repo.folder / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin" / "python"
    # It borrows our pip and setuptools for the install, and so needs no network.
    env = {**repo.env, "PYTHONPATH": sysconfig.get_path("purelib")}
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    install = [python, "-m", "pip", "install", *options, "-e", "."]
    subprocess.run(install, cwd=repo.folder, env=env, check=True)
    has_finder = any(venv.glob("lib/*/site-packages/__editable__*finder.py"))
    assert has_finder == (package == "app")

    show = f"{python} tests/show.py"
    breaks = f"echo WORKS = False > {package}/core.py; {show}"
    removes = f"rm {package}/core.py; {show} 2>&1 | tail -1 | cut -d: -f1 || true"
    loop = {
        "over": 1,
        "isolate": {"merge": False},
        "steps": [{"id": "work", "run": f"{breaks}; {removes}"}],
    }
    text = json.dumps({"name": "main", "steps": [{"id": "all", "loop": loop}]})
    run = offline(text, cwd=str(repo.folder))
    assert run.output == ["False\nModuleNotFoundError"]
    shown = subprocess.check_output(show, shell=True, text=True, cwd=repo.folder)
    assert shown == "True\n"
