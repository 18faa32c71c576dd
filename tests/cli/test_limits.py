"""Each limit is a refusal by name, in a process that may not use much memory."""

import resource
import subprocess

import pytest

from tests.support.oversized import bomb, nested
from tests.support.project import SQUADRON

CAP = 512 * 2**20


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


@pytest.mark.parametrize(
    ("command", "text", "limit"),
    [
        (["validate"], "#" * (5 * 2**20 + 1), "5 MiB"),
        (["validate"], bomb(), "1,000,000 values"),
        (
            ["validate"],
            "name: a\nsteps:\n" + "- dispatch: {}\n" * 10_001,
            "10,000 steps",
        ),
        (["validate"], nested(21), "20 levels"),
        (["run", "--test"], "name: a\nsteps: [{id: a, run: yes}]", "50 MiB"),
    ],
    ids=["file", "aliases", "steps", "depth", "output"],
)
def test_a_limit_is_named(tmp_path, command, text, limit):
    (tmp_path / "a.yaml").write_text(text)
    done = subprocess.run(
        [SQUADRON, *command, "a.yaml"],
        cwd=tmp_path,
        preexec_fn=capped,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert limit in done.stdout + done.stderr
