"""The guides about agents print what they show. Only the model's replies are scripted."""

import os
import subprocess

import pytest

from tests.support.hosts import BIN
from tests.support.manual_reader import Reader
from tests.support.model_server import ModelServer, call
from tests.support.paths import ROOT
from tests.support.project import write_files

pytestmark = pytest.mark.slow

FILES = {
    ".gitignore": "__pycache__\n.shell-*\n",
    "total.py": "def total(prices):\n    return sum(prices, 1)\n",
    "test_total.py": """\
        from total import total

        def test_empty():
            assert total([]) == 0
        """,
}
READ = call("read", path="total.py")
EDIT = call("edit", path="total.py", old="sum(prices, 1)", new="sum(prices)")
TEST = call("run-tests", path="test_total.py")
CHEAT = call("edit", path="test_total.py", old="== 0", new="== 1")
POST = call("post", text="The total of an empty order is now 0.")
FIXED = "The sum started at 1."
REPLIES = {
    "agents": [READ, EDIT, FIXED],
    "tools": [READ, EDIT, TEST, FIXED, POST, "It is posted."],
    "limiting-an-agent": [CHEAT, READ, EDIT, FIXED],
    "pull-requests": [],
    "untrusted-text": [],
    "stuck-agents": [
        call("list"),
        call("read", path="test_total.py"),
        READ,
        EDIT,
        FIXED,
    ],
}


@pytest.mark.parametrize("guide", REPLIES)
def test_guide(tmp_path, api, guide):
    write_files(tmp_path, FILES)
    env = os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "GIT_AUTHOR_NAME": "test",
        "GIT_COMMITTER_NAME": "test",
        "EMAIL": "test@example.com",
    }
    for command in ("init --quiet", "add --all", "commit --quiet --message=Start"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, env=env, check=True)
    with (
        ModelServer(*REPLIES[guide]) as model,
        Reader(tmp_path, env | model.env()) as reader,
    ):
        reader.follow(ROOT / f"docs/guides/{guide}.md")
    assert reader.commands and not model.replies
