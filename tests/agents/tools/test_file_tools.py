"""Our own file tools: what they hide, what they refuse, and that they lose nothing."""

import json
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from squadron_gen.agents import Request
from squadron_gen.agents.tools.built_in import ToolFolder, use_tool
from squadron_gen.common.errors import UserError
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.common.masking import Masker
from squadron_gen.common.write_bounds import Bound, WriteBounds
from tests.support.adapters import SDKS, using
from tests.support.model_server import Say

SECRET = "made-up-pelican-4821"
KEY_FILES = [".env", "deploy.pem", "web/.npmrc", ".git/config", "a b/ID_RSA"]


class Tools:
    """The tools of one agent."""

    def __init__(self, cwd, permissions="edit", secrets=(), allowed=(), **options):
        request = Request(
            prompt="",
            cwd=cwd,
            env=options.pop("env", {}),
            timeout=60,
            permissions=permissions,
            mask=Masker(secrets),
            key_files=KeyFiles.load(cwd, allowed),
            **options,
        )
        self.folder = ToolFolder(request, lambda: 60)

    def __call__(self, tool, path=".", **arguments):
        return use_tool(tool, json.dumps({"path": path, **arguments}), self.folder)

    def ok(self, tool, path=".", **arguments):
        result = self(tool, path, **arguments)
        assert not result.failed, result.text
        return result.text

    def error(self, tool, path=".", **arguments):
        """What the agent is told, of a call that leaves its step running."""
        result = self(tool, path, **arguments)
        assert result.failed and not result.refused, result
        return result.text


def put(path, content=f"KEY={SECRET}\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("level", ["read-only", "edit"])
def test_key_files_are_hidden_under_any_name(work, level, monkeypatch):
    for name in [*KEY_FILES, "conf/real", "cloud.json"]:
        put(work / name)
    (work / "alias").symlink_to("deploy.pem")
    (work / "meta").symlink_to(".git")
    (work / "copy.txt").hardlink_to(work / ".env")
    (work / ".env.local").symlink_to("conf/real")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "cloud.json")
    put(work / ".env.example", "KEY=\n")
    tools = Tools(work, level)
    others = ["alias", "meta/config", "copy.txt", "conf/real", "web/../.env"]
    for name in [*KEY_FILES, *others, "cloud.json"]:
        assert "is hidden" in tools.error("read", name)
        assert "is hidden" in tools.error("search", name, pattern="KEY")
        assert tools("edit", name, old="KEY", new="X").failed
        assert tools("write", name, content="").failed
        assert (work / name).read_text() == f"KEY={SECRET}\n"
    assert tools.ok("search", pattern="KEY") == ".env.example:1:KEY="
    assert tools.ok("search", ".git", pattern="KEY") == "[Nothing]"


@using(*SDKS)
def test_no_key_reaches_the_model_the_log_or_the_transcript(agent, server, work):
    for name in KEY_FILES:
        put(work / name)
    put(work / "notes.txt", "the password is swordfish\n")
    calls = [("read", {"path": name}) for name in [*KEY_FILES, "notes.txt"]]
    server.queue(Say(calls=[*calls, ("search", {"pattern": "."})]), "Done")
    events, mask = [], Masker(["swordfish"])
    agent.ask(permissions="read-only", mask=mask, record=events.append)
    everything = f"{server.requests[-1].body} {events} {agent.logged}"
    assert SECRET not in everything and "swordfish" not in everything
    assert server.requests[-1].text.count("the password is ***") == 2


def test_a_full_agent_and_one_that_names_the_file_read_it(work):
    put(work / ".npmrc"), put(work / "web/.npmrc")
    assert SECRET in Tools(work, "full").ok("read", ".npmrc")
    tools = Tools(work, allowed=["./.npmrc"])
    assert SECRET in tools.ok("read", ".npmrc")
    assert "is hidden" in tools.error("read", "web/.npmrc")


def test_every_file_of_settings_adds_to_the_list(work, home):
    put(work / ".git/HEAD", "")
    put(home / ".config/squadron/config.toml", 'key_files = "*.vault"')
    put(work / ".squadron.toml", '\ufeffkey_files = "./app/prod.yml, !certs/"\r\n')
    put(work / "app/.squadron.toml", 'key_files = "private/,"')
    keys = KeyFiles.load(work / "app")
    for name in "x/A.Vault", "app/prod.yml", "app/x/private/y", "x.pem", "a\nb/.env":
        assert keys.matches(name), name
    for name in "prod.yml", "private/y", "app/certs/test.pem", ".env/pyvenv.cfg":
        assert not keys.matches(name), name
    put(work / ".squadron.toml", 'key_files = "!"')
    with pytest.raises(UserError, match=r"\.squadron\.toml: key_files"):
        KeyFiles.load(work)


def test_a_known_value_is_masked_in_every_result(work):
    put(work / "a", f"KEY={SECRET}\n"), put(work / f"{SECRET}.log", "")
    put(work / "long", "x" * 94_990 + SECRET + "x" * 100)
    tools = Tools(work, "full", [SECRET], env={"PATH": os.defpath})
    assert tools.ok("read", "a") == "KEY=***\n"
    assert "made-up" not in tools.ok("read", "long") + tools.ok("list")
    assert SECRET not in tools.error("read", f"{SECRET}.txt")
    with tools.folder.commands:
        assert tools.ok("shell", command="cat a") == "KEY=***\n\n[exit 0]"


def test_no_part_of_a_known_value_matches_a_search_or_an_edit(work):
    put(work / "a")
    tools = Tools(work, secrets=[SECRET])
    assert tools.ok("search", pattern="KEY=m") == "[Nothing]"
    assert "occurs 0 times" in tools.error("edit", "a", old="KEY=m", new="KEY=")


def test_a_mask_is_never_written_back(work):
    before = f"a = 1\nurl = '{SECRET}'\n"
    path, tools = put(work / "a", before), Tools(work, secrets=[SECRET])
    shown = tools.ok("read", "a")
    for told in (
        tools.error("write", "a", content=shown),
        tools.error("write", "a", content='url: "***"'),
        tools.error("write", "moved", content=shown.replace("'\n", "'  # Moved\n")),
        tools.error("edit", "a", old="url = '***'", new="uri = '***'"),
    ):
        assert "stands for a secret" in told
    assert "within a ***" in tools.error("edit", "a", old="'**", new="")
    assert path.read_text() == before and os.listdir(work) == ["a"]
    tools.ok("write", "notes.md", content="***Bold***\n\n***\n")


@pytest.mark.parametrize(
    ("old", "new", "after"),
    [
        ("a=", "x=", "/*****/ x={0} b={0}{0}\nc={0}"),
        (" b=", " y=", "/*****/ a={0} y={0}{0}\nc={0}"),
        ("\nc=", "\nz=", "/*****/ a={0} b={0}{0}\nz={0}"),
        ("a=*** ", "a=env() ", "/*****/ a=env() b={0}{0}\nc={0}"),
        ("c=***", "", "/*****/ a={0} b={0}{0}\n"),
        ("/*****/ ", "", "a={0} b={0}{0}\nc={0}"),
    ],
)
def test_an_edit_keeps_the_secrets_around_it_and_can_remove_one(work, old, new, after):
    path = put(work / "a", f"/*****/ a={SECRET} b={SECRET}{SECRET}\nc={SECRET}")
    Tools(work, secrets=[SECRET]).ok("edit", "a", old=old, new=new)
    assert path.read_text() == after.format(SECRET)


@pytest.mark.parametrize("level", ["edit", "full"])
@pytest.mark.parametrize(
    "name",
    [
        "squadron-policy.yaml",
        "generated/a.py",
        ".github/workflows/ci.yml",
        ".husky/pre-commit",
        ".claude/settings.json",
        ".envrc",
        ".venv/bin/pytest",
    ],
)
def test_a_protected_path_is_refused_and_the_step_goes_on(work, level, name):
    tools = Tools(work, level)
    assert "is protected" in tools.error("write", name, content="x")
    assert os.listdir(work) == []
    path = put(work / name, "old")
    (work / "link").symlink_to(name)
    assert "is protected" in tools.error("edit", "link", old="old", new="x")
    assert path.read_text() == "old"


def test_a_failing_test_outside_writes_cannot_be_replaced(work):
    test = put(work / "test.sh", "exit 1\n")
    tools = Tools(work, writes=WriteBounds.of(work, bounds=[Bound(work, ("src/**",))]))
    tools.ok("read", "test.sh")
    assert "allows src/**" in tools.error("write", "test.sh", content="exit 0\n")
    assert "allows src/**" in tools.error("edit", "test.sh", old="1", new="0")
    tools.ok("write", "src/a.py", content="x")
    assert test.read_text() == "exit 1\n"


def test_a_write_that_finds_no_room_leaves_the_file_untouched(work):
    path, tools = put(work / "a", "first\nlast\n"), Tools(work)
    tools.ok("read", "a")
    # The kernel then cuts a write short, as it does on a full disk.
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        results = [
            tools("write", "a", content="x" * 2000),
            tools("edit", "a", old="first", new="x" * 2000),
            tools("write", "new", content="x" * 2000),
        ]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert all("too large" in result.text for result in results)
    assert path.read_text() == "first\nlast\n" and os.listdir(work) == ["a"]


def test_a_file_keeps_its_mode_and_a_link_stays_a_link(work):
    put(work / "run.sh", "old").chmod(0o750)
    (work / "link").symlink_to("run.sh")
    Tools(work).ok("edit", "link", old="old", new="new")
    assert (work / "link").is_symlink() and (work / "run.sh").read_text() == "new"
    assert (work / "run.sh").stat().st_mode & 0o777 == 0o750


def test_only_what_the_agent_has_read_is_overwritten(work):
    path, first, second = put(work / "a", "one\n"), Tools(work), Tools(work)
    assert "have not read it" in first.error("write", "a", content="x")
    first.ok("read", "a"), second.ok("read", "a")
    first.ok("write", "a", content="one\ntwo\n")
    assert "changed since" in second.error("write", "a", content="one\nthree\n")
    # An edit of its own does not make it know the other's.
    second.ok("edit", "a", old="one", new="1")
    assert "changed since" in second.error("write", "a", content="1\nthree\n")
    second.ok("read", "a")
    second.ok("edit", "a", old="two", new="2")
    second.ok("write", "a", content="1\n2\nthree\n")
    second.ok("write", "a", content="1\n2\n3\n")
    assert path.read_text() == "1\n2\n3\n"


def test_a_file_that_was_read_in_part_is_not_overwritten(work):
    put(work / "a", "123456789\n" * 12_000)
    tools = Tools(work)
    tools.ok("read", "a"), tools.ok("read", "a", line=10_003)
    assert "from line 5002" in tools.error("write", "a", content="x")
    tools.ok("read", "a", line=5002), tools.ok("read", "a", line=10_003)
    tools.ok("write", "a", content="x")


def test_agents_that_edit_one_file_at_once_lose_nothing(work):
    path = put(work / "a", "".join(f"<{n}>\n" for n in range(200)))

    def edit(start):
        tools = Tools(work)
        for n in range(start, 200, 4):
            tools.ok("edit", "a", old=f"<{n}>", new=f"[{n}]")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(edit, range(4)))
    assert path.read_text() == "".join(f"[{n}]\n" for n in range(200))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_that_is_written_back_keeps_its_mark_and_line_ends(work, encoding, end):
    path, tools = put(work / "a", f"café{end}b{end}".encode(encoding)), Tools(work)
    assert tools.ok("read", "a") == f"café{end}b{end}"
    assert tools.ok("search", pattern="^caf.$|^b$") == "a:1:café\na:2:b"
    tools.ok("write", "a", content="café\nb\n")
    assert path.read_bytes() == f"café{end}b{end}".encode(encoding)


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ("café\n".encode("latin-1"), "not UTF-8"),
        ("café\n".encode("utf-16"), "UTF-16"),
        (b"a\r\nb\n", "line ends of several kinds"),
    ],
)
def test_a_write_that_would_lose_bytes_is_refused(work, before, cause):
    path, tools = put(work / "a", before), Tools(work)
    shown = tools("read", "a").text
    assert cause in tools.error("write", "a", content=shown.replace("\r", ""))
    assert path.read_bytes() == before


def test_a_byte_that_could_not_be_shown_is_not_lost_in_a_copy(work):
    put(work / "a", "café\n".encode("latin-1"))
    tools = Tools(work)
    line = tools.ok("read", "a").splitlines()[0]
    assert "not UTF-8" in tools.error("write", "b", content=line)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_edit_that_fits_two_overlapping_places_is_refused(work, end):
    path = put(work / "a", f"x{end}" * 3)
    assert "occurs 2 times" in Tools(work).error("edit", "a", old="x\nx\n", new="y\n")
    assert path.read_bytes() == f"x{end}".encode() * 3


def test_a_search_numbers_its_lines_as_grep_does(work):
    put(work / "a", "".join(f"{'ab ' * (n % 7)}{n}\n\n" for n in range(30_000)) + "7")
    for pattern in "777$", r"^[[:digit:]]{2}$", r"\b(9999|7)\b", r"^(ab ){6}1..$":
        argv = ["grep", "-nHE", pattern, "a"]
        expected = subprocess.check_output(argv, cwd=work, text=True)
        assert Tools(work).ok("search", pattern=pattern) == expected.strip()
    assert Tools(work).ok("search", pattern="ab{e}") == "[Nothing]"


def test_a_search_that_never_ends_is_stopped(work):
    put(work / "a", "a" * 60 + "!")
    folder = ToolFolder(Tools(work).folder.request, lambda: 0.2)
    result = use_tool("search", json.dumps({"pattern": "^(a|aa)+$"}), folder)
    assert result.text == "[Not everything was searched: the time ran out]"


def test_what_is_too_long_to_show_is_said_to_be_left_out(work):
    put(work / "line", "x" * 200_000 + "needle" + "x" * 11_000_000 + "\nsecond\n")
    put(work / "log", "an error\n" * 100_000)
    tools = Tools(work)
    assert "rest of this line is left out" in tools.ok("read", "line")
    assert tools.ok("read", "line", line=2) == "second\n"
    found = tools.ok("search", "line", pattern="needle|second").splitlines()
    assert "needle" in found[0] and len(found[0]) < 2000
    assert found[1] == "line:2:second" and "too long to search" in found[2]
    assert tools.ok("search", "log", pattern="error").endswith("[More are left out]")
    assert "too large to change" in tools.error("edit", "line", old="second", new="")


def test_a_key_file_of_the_agents_own_is_open_until_somebody_changes_it(work):
    tools = Tools(work)
    tools.ok("write", "tests/test.env", content="PORT=1\n")
    tools.ok("edit", "tests/test.env", old="1", new="2")
    assert tools.ok("read", "tests/test.env") == "PORT=2\n"
    put(work / "tests/test.env")
    assert "is hidden" in tools.error("read", "tests/test.env")
    assert tools("edit", "tests/test.env", old="KEY", new="K").refused
