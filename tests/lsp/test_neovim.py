"""Headless Neovim, set up with the snippet in the manual."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PIPELINE = """\
name: release
steps:
  - id: approve
    gate: {prompt: Ship it, onReject: fail}
  - id: ship
    run: echo é🚀 ${aprove.approved}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim 0.11 or later")
def test_neovim_with_the_documented_set_up(tmp_path):
    manual = (HERE.parents[1] / "docs/reference/editors.md").read_text()
    [snippet] = re.findall(r"```lua\n(.*?)```", manual, re.DOTALL)
    config = tmp_path / "home" / ".config" / "nvim"
    config.mkdir(parents=True)
    (config / "init.lua").write_text(snippet)
    (tmp_path / ".squadron.toml").touch()
    (tmp_path / "main.yaml").write_text(PIPELINE)
    shutil.copy(HERE / "neovim_session.lua", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["nvim", "--headless", "main.yaml", "-c", "luafile neovim_session.lua"],
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path / "home"), "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
        check=True,
    )
    seen = json.loads(done.stdout)
    assert "approved" in seen.pop("completions", ()), (seen, done.stderr)
    assert seen == {
        "message": 'no step is called "aprove"\ndid you mean "approve"?',
        "underlined": "${aprove.approved}",
        "definition": "  - id: approve",
    }
    renamed = re.sub(r"app?rove\b", "sign-off", PIPELINE)
    assert (tmp_path / "main.yaml").read_text() == renamed
