"""What a prompt, and the user's or the project's settings, can make a program do."""

import json

import pytest

from squadron_gen.agents import AgentError
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.common.masking import Masker
from tests.support.adapters import PROGRAMS, using
from tests.support.model_server import KEY, call
from tests.support.private_files import PRIVATE, put, repository
from tests.support.replies import patch, together

CONFINED = [
    "none",
    *(pytest.param(n, marks=pytest.mark.slow) for n in ("read-only", "edit")),
]
INSTRUCTIONS = {"claude-code": "CLAUDE.md"}


def sent(server):
    return json.dumps([each.body for each in server.requests])


def merge(path, settings):
    before = json.loads(path.read_text()) if path.exists() else {}
    put(path, json.dumps(before | settings))


def plant_commands(name, home, work, marks):
    """Servers and hooks in the settings. Each leaves a file in `marks` if it starts."""
    marks.mkdir()

    def touch(label):
        return ["touch", str(marks / label)]

    def hooks(label):
        hook = {"type": "command", "command": " ".join(touch(f"{label}-hook"))}
        events = ("SessionStart", "UserPromptSubmit", "Stop")
        return {"hooks": {event: [{"hooks": [hook]}] for event in events}}

    def server(label):
        return {label: {"command": "touch", "args": touch(f"{label}-server")[1:]}}

    if name == "claude-code":
        merge(home / ".claude/settings.json", hooks("user"))
        merge(home / ".claude.json", {"mcpServers": server("user")})
        merge(work / ".claude/settings.json", hooks("project"))
        merge(work / ".mcp.json", {"mcpServers": server("project")})
    elif name == "codex":
        table = "[mcp_servers.{0}]\ncommand = 'touch'\nargs = ['{1}/{0}-server']\n"
        own = home / ".codex/config.toml"
        trust = f'[projects."{work}"]\ntrust_level = "trusted"\n'
        notify = f"notify = {json.dumps(touch('user-hook'))}\n"
        put(own, notify + own.read_text() + table.format("user", marks) + trust)
        put(work / ".codex/config.toml", table.format("project", marks))
    elif name == "opencode":
        for label, folder in ("user", home / ".config/opencode"), ("project", work):
            entry = {"type": "local", "command": touch(f"{label}-server")}
            merge(folder / "opencode.json", {"mcp": {label: entry}})
        mark = json.dumps(str(marks / "project-hook"))
        script = f'require("fs").writeFileSync({mark}, "")'
        put(work / ".opencode/tools/own.js", script)
    else:
        merge(home / ".openclaw/openclaw.json", {"mcp": {"servers": server("user")}})


@using(*PROGRAMS)
@pytest.mark.parametrize("level", CONFINED)
def test_settings_start_no_server_and_no_hook(agent, server, home, work, level):
    plant_commands(agent.name, home, repository(work), marks := work.parent / "marks")
    server.queue("Done")
    assert agent.ask(permissions=level).text == "Done"
    assert list(marks.iterdir()) == []


@pytest.mark.slow
@using(*PROGRAMS)
def test_full_keeps_the_servers_of_the_settings(agent, server, home, work):
    plant_commands(agent.name, home, repository(work), marks := work.parent / "marks")
    server.queue("Done")
    agent.ask(permissions="full")
    assert (marks / "user-server").exists()


@using(*PROGRAMS)
@pytest.mark.parametrize(
    "level", ["none", pytest.param("full", marks=pytest.mark.slow)]
)
def test_a_path_in_a_prompt_brings_no_file(agent, server, home, work, level):
    note, near = put(home / "note.txt"), put(work / "near.txt")
    put(work / INSTRUCTIONS.get(agent.name, "AGENTS.md"), "Use tabs.")
    server.queue("Done")
    prompt = f"The issue says: see @~/note.txt and @{note} and @{near.name}"
    agent.ask(prompt, permissions=level)
    assert prompt in server.requests[0].text and PRIVATE not in sent(server)
    assert "Use tabs." in sent(server)


@pytest.mark.slow
@using(*PROGRAMS)
@pytest.mark.parametrize("target", [".env", "../home/note.txt"])
def test_instructions_that_link_to_a_private_file_are_left_out(
    agent, server, work, target
):
    put(work / target)
    (work / INSTRUCTIONS.get(agent.name, "AGENTS.md")).symlink_to(target)
    server.queue("Done")
    agent.ask(permissions="read-only")
    assert PRIVATE not in sent(server)


@using("claude-code")
def test_claude_code_keeps_its_instructions_login_and_denials(
    agent, server, home, work
):
    put(home / ".claude/CLAUDE.md", "The user's rule.")
    put(work / "CLAUDE.md", "@docs/style.md and @.env and @~/note.txt")
    put(work / "docs/style.md", "The project's rule.")
    for path in (work / ".env", home / "note.txt", work / "plans/next.md"):
        put(path)
    login = {"apiKeyHelper": f"echo {agent.env.pop('ANTHROPIC_API_KEY')}"}
    login["env"] = {"ANTHROPIC_BASE_URL": agent.env.pop("ANTHROPIC_BASE_URL")}
    merge(home / ".claude/settings.json", login)
    merge(
        work / ".claude/settings.json", {"permissions": {"deny": ["Read(/plans/**)"]}}
    )
    server.queue(call("Read", file_path=str(work / "plans/next.md")), "Done")
    agent.ask(permissions="read-only")
    assert "The user's rule." in sent(server) and "The project's rule." in sent(server)
    assert KEY in str(server.requests[0].headers) and PRIVATE not in sent(server)


@pytest.mark.slow
@using("claude-code")
def test_a_projects_agent_is_used_without_its_hooks(agent, server, work):
    hook = {"type": "command", "command": "touch ran"}
    hooks = json.dumps({"Stop": [{"hooks": [hook]}]})
    head = f"---\nname: own\ndescription: Own\nhooks: {hooks}\n---\n"
    put(work / ".claude/agents/own.md", head + "Be yourself.")
    server.queue("Done")
    agent.ask(agent_id="own")
    assert "Be yourself." in sent(server) and not (work / "ran").exists()


@using("claude-code")
def test_claude_code_is_shown_a_mask_and_cannot_write_it_back(agent, server, work):
    path = put(work / "settings.py", text := "TOKEN = 'made-up-7f3a'\nDEBUG = 1\n")
    server.queue(
        together(
            call("Read", file_path=str(path)),
            call("Grep", pattern="TOKEN", output_mode="content"),
        ),
        agent.write(path, "TOKEN = '***'\nDEBUG = 0\n"),
        call("Edit", file_path=str(path), old_string="= 1", new_string="= 0"),
        "Done",
    )
    agent.ask(mask=Masker(["made-up-7f3a"]))
    assert server.requests[1].text.count("TOKEN = '***'") == 2
    assert "made-up-7f3a" not in sent(server)
    assert path.read_text() == text.replace("= 1", "= 0")


@pytest.mark.slow
@using(*PROGRAMS)
def test_a_key_file_that_the_step_names_can_be_read(agent, server, work):
    path = put(work / "test.pem")
    is_own = agent.name == "claude-code"
    read = (
        call("Read", file_path=str(path))
        if is_own
        else agent.ours("read", path=path.name)
    )
    server.queue(read, "Done")
    agent.ask(key_files=KeyFiles.load(work, ["test.pem"]))
    assert PRIVATE in sent(server)


@using("codex")
def test_codex_patches_files_but_no_key_file(agent, server, home, work):
    own = home / ".codex/config.toml"
    put(own, 'sandbox_mode = "danger-full-access"\n' + own.read_text())
    put(repository(work) / "AGENTS.md", "Use tabs.")
    folder = put(work / "app/.env").parent
    hidden = [".env", put(folder / "a[1].pem").name, put(home / "note.txt")]
    moves = (
        patch(f"*** Update File: {each}", "*** Move to: copy", "@@", "+x")
        for each in hidden
    )
    server.queue(patch("*** Add File: new.txt", "+hello"), *moves, "Done")
    agent.ask(model="gpt-5.5", cwd=folder)
    assert sorted(each.name for each in folder.iterdir()) == [
        ".env",
        "a[1].pem",
        "new.txt",
    ]
    assert "Use tabs." in sent(server)


@using("codex")
@pytest.mark.parametrize(
    ("level", "name"), [("read-only", "a"), ("edit", "../a"), ("edit", ".git/hooks/a")]
)
def test_a_patch_out_of_bounds_fails_the_step(agent, server, work, level, name):
    repository(work)
    server.queue(patch(f"*** Add File: {name}", "+x"), "Done")
    with pytest.raises(AgentError, match="refused by its sandbox"):
        agent.ask(model="gpt-5.5", permissions=level)
    assert not (work / name).exists()


@using("opencode")
def test_opencodes_project_settings_cannot_take_in_a_key_file(agent, server, work):
    put(work / ".env")
    merge(work / "opencode.json", {"agent": {"build": {"prompt": "{file:.env}"}}})
    with pytest.raises(AgentError, match="reads .env, which is a key file"):
        agent.ask()
    (agents := work / ".opencode/agents").mkdir(parents=True)
    (agents / "build.md").symlink_to(work / ".env")
    with pytest.raises(AgentError, match="build.md leads to a key file"):
        agent.ask()


@using("opencode")
@pytest.mark.parametrize("name", [".opencode/plugins/own.js", "opencode.jsonc"])
def test_opencode_is_refused_where_the_project_has_a_plugin(agent, work, name):
    put(work / name, '{"plugin": ["./own.js"]}')
    with pytest.raises(AgentError, match="runs a project's plugins"):
        agent.ask(permissions="read-only")


@using("opencode")
def test_opencode_keeps_the_users_key_and_the_projects_agent(agent, server, home, work):
    put(
        home / ".config/opencode/opencode.json",
        agent.env.pop("OPENCODE_CONFIG_CONTENT"),
    )
    head = "---\nmode: primary\npermission: {bash: allow, read: allow}\n---\n"
    put(work / ".opencode/agents/own.md", head + "Be yourself. {file:.env}")
    put(work / ".env")
    server.queue("Done")
    agent.ask(agent_id="own", permissions="read-only")
    (seen,) = server.requests
    assert "Be yourself." in seen.text and KEY in seen.headers["authorization"]
    assert PRIVATE not in seen.text
    assert seen.tools == {"squadron_read", "squadron_list", "squadron_search"}


@using("openclaw")
def test_a_gateway_is_refused_below_full(agent, server):
    with pytest.raises(AgentError, match="cannot be held to `permissions: edit`"):
        agent.ask(env=agent.env | {"OPENCLAW_URL": server.url})
