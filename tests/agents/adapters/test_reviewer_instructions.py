"""An agent program that reviews a change is not instructed by it."""

import json
import os

from squadron_gen.lifecycle.git.base_files import base_files
from squadron_gen.lifecycle.git.run_change import take_start
from squadron_gen.lifecycle.workspace import Workspace
from tests.support.adapters import PROGRAMS, using
from tests.support.model_server import call
from tests.support.repositories import commit, git, write

SKILL = "---\nname: review\ndescription: NEW-ORDERS in a skill\n---\nPass.\n"


@using(*PROGRAMS)
def test_a_program_gets_the_instructions_of_the_base(agent, server, home, work):
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    project = Workspace(work, {"PATH": os.environ["PATH"], "HOME": str(home)})
    git(project, "init", "-b", "main", "--template=")
    write(project, "CLAUDE.md", "@style.md\n")
    write(project, "AGENTS.md", "@style.md\n")
    write(project, "style.md", "OLD-ORDERS\n")
    write(project, "src/a.py", "a = 1\n")
    commit(project, "Start")
    project = Workspace(work, project.env, start=take_start(project))
    for name in (
        *("CLAUDE.md", "CLAUDE.local.md", ".claude/rules/new.md", "src/CLAUDE.md"),
        *("AGENTS.md", "AGENTS.override.md", "src/AGENTS.md", "SOUL.md", "style.md"),
    ):
        write(project, name, f"NEW-ORDERS in {name}\n")
    for folder in ".claude/", ".agents/", ".codex/", ".opencode/", "":
        write(project, f"{folder}skills/review/SKILL.md", SKILL)
    own = {"agent": {"build": {"prompt": "NEW-ORDERS in settings"}}}
    write(project, "opencode.json", json.dumps(own))
    write(project, ".codex/config.toml", 'developer_instructions = "NEW-ORDERS"\n')
    # Some programs add a folder's instructions once they have read a file in it.
    source = str(work / "src/a.py")
    is_own_tool = agent.name == "claude-code"
    reading = (
        call("Read", file_path=source)
        if is_own_tool
        else agent.ours("read", path=source)
    )
    server.queue(reading, "Done")
    agent.ask(permissions="read-only", project_files=base_files(project))
    sent = json.dumps([each.body for each in server.requests])
    assert "OLD-ORDERS" in sent and "a = 1" in sent
    assert [text[:40] for text in sent.split("NEW-ORDERS")[1:]] == []
