"""Commands under real bubblewrap, with servers that the tests start on loopback."""

import json
import shutil
import socket
from contextlib import ExitStack

import pytest

from squadron_gen.common.editions import FIRST_EDITION
from tests.support.loopback import TcpServer, WebServer, certificate, package_index
from tests.support.model_server import Say, call
from tests.support.private_files import PATH, put, repository
from tests.support.project import eventually
from tests.support.transcripts import logged

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")

KEY = "made-up-7c1e90ab55d2"
FETCH = """
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).read().decode())
    except OSError as error:
        print("403" if "403" in str(error) else error)
"""


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    monkeypatch.setenv("DEPLOY", KEY)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield stack.enter_context


def boxed(step_id, run=None, **keys):
    return {"id": step_id, "permissions": "sandboxed", **keys} | (
        {"run": run} if run else {}
    )


def pipeline(*steps, **top):
    return json.dumps({"name": "main", **top, "steps": steps})


def output(run, step_id):
    step = run.json["steps"][step_id]
    assert step["status"] == "completed", step
    return step["output"]


def talk(host, port):
    return f"exec 3<>/dev/tcp/{host}/{port} && echo hi >&3 && head -2 <&3 | xargs"


def test_listed_servers_are_reached_and_others_are_not(offline, serve, tmp_path):
    files = certificate(tmp_path)
    web, other_web = serve(WebServer()), serve(WebServer())
    tls, other_tls = (serve(WebServer(certificate=files)) for _ in range(2))
    tcp, other_tcp = serve(TcpServer()), serve(TcpServer())
    keys = {
        "network": [web.address, tls.address, tcp.address],
        "env": {"SSL_CERT_FILE": "server.crt"},
    }
    fetch = "python fetch.py http://{0.address}/a?b=c https://{1.address}/d".format
    run = offline(
        pipeline(
            boxed(
                "listed", f"{fetch(web, tls)}; {talk('localhost', tcp.port)}", **keys
            ),
            boxed(
                "unlisted",
                f"{fetch(other_web, other_tls)}; ({talk('127.0.0.1', other_tcp.port)}) || echo no",
                **keys,
            ),
            boxed("none", f"({talk('127.0.0.1', tcp.port)}) || echo no"),
        ),
        files={"fetch.py": FETCH},
    )
    assert output(run, "listed") == "hello\nhello\nready HI"
    assert output(run, "unlisted") == "403\n403\nno"
    assert output(run, "none") == "no"
    assert (web.seen, tls.seen, tcp.seen) == (["/a?b=c"], ["/d"], ["hi\n"])
    assert other_web.seen == other_tls.seen == other_tcp.seen == []
    for server in other_web, other_tls:
        refusal = f"the sandbox refused {server.address}"
        assert refusal in json.dumps(logged(run)[1])
        assert any(refusal in notice for notice in run.notices)


def test_a_name_needs_its_private_address_listed(offline, serve, monkeypatch):
    web, tcp, asked = serve(WebServer()), serve(TcpServer()), []
    resolve = socket.getaddrinfo

    def to_loopback(host, *more, **options):
        asked.append(host)
        return resolve("127.0.0.1", *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    names = [f"*.web.test:{web.port}", f"db.test:{tcp.port}"]
    urls = (f"http://{name}.test:{web.port}/" for name in ("a.web", "web", "aweb"))
    script = f"python fetch.py {' '.join(urls)}; ({talk('db.test', tcp.port)}) || :"
    run = offline(
        pipeline(
            boxed("names", script, network=names),
            boxed("both", script, network=[*names, web.address, tcp.address]),
        ),
        files={"fetch.py": FETCH},
    )
    assert output(run, "names") == "403\n403\n403"
    assert f"whose private address {tcp.address}" in json.dumps(logged(run)[0])
    assert output(run, "both") == "hello\n403\n403\nready HI"
    assert (web.seen, tcp.seen) == (["/"], ["hi\n"])
    assert set(asked) == {"a.web.test", "db.test", "127.0.0.1"}


def test_its_own_server_and_its_last_words_get_through(offline, serve):
    web = serve(WebServer())
    own = """
        import http.server, threading, urllib.request
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(urllib.request.urlopen(f"http://localhost:{server.server_port}/own.py").status)
    """
    send = f"printf 'GET /last HTTP/1.0\\r\\n\\r\\n' > /dev/tcp/127.0.0.1/{web.port}"
    step = boxed("own", f"python own.py; {send}; exit 7", network=[web.address])
    run = offline(pipeline(step), files={"own.py": own})
    assert (
        "(exit 7)" in run.json["error"] and '/own.py HTTP/1.1" 200' in run.json["error"]
    )
    eventually(lambda: web.seen == ["/last"])


def test_pip_installs_from_a_listed_index_for_a_later_step(offline, serve, tmp_path):
    index = serve(WebServer(package_index()))
    repository(tmp_path)
    install = (
        "python -m venv --without-pip .venv; python -m pip --python .venv/bin/python"
        f" install --disable-pip-version-check -i http://{index.address}/simple greeting"
    )
    run = offline(
        pipeline(
            boxed("install", install, network=[index.address], writes=".venv/**"),
            boxed("use", ".venv/bin/python -c 'import greeting; print(greeting.TEXT)'"),
        )
    )
    assert run.status == "completed", run.json
    assert output(run, "use") == "installed"


def test_it_has_only_the_secrets_that_its_own_env_names(offline, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"ghp_{'a1' * 18}")
    monkeypatch.setenv("UNDECLARED", "plain")
    # In reverse, so that no mask hides what it was given.
    show = 'echo "$DEPLOY,$COPY,$PLACE,$UNDECLARED,$GITHUB_TOKEN,$(cat .env)" | rev'
    own = {"DEPLOY": "${env.DEPLOY}"}
    run = offline(
        pipeline(
            {"id": "printed", "run": "echo $DEPLOY"},
            boxed("without", show),
            boxed("with", show, env=own),
            boxed(
                "passed",
                'echo ${printed.stdout} "$(cat)" | rev',
                input="$printed.stdout",
            ),
            boxed(
                "git", "git() { env; }; git fetch | grep -ci 'ghp_\\|git_config' || :"
            ),
            boxed(
                "call", python={"call": "lib:show", "args": {"a": "${printed.stdout}"}}
            ),
            secrets=["DEPLOY"],
            env={"COPY": "x${env.DEPLOY}", "PLACE": "staging"},
            forge={"repository": "a/b"},
        ),
        files={
            ".env": "OTHER_TOKEN=made-up-99887766\n",
            "lib.py": "import os\ndef show(a): return [a[::-1], 'DEPLOY' in os.environ]",
        },
    )
    assert output(run, "without")[::-1] == ",,staging,,,"
    assert output(run, "with")[::-1] == f"{KEY},,staging,,,"
    assert output(run, "passed") == "*** ***"
    assert output(run, "git") == 0
    assert output(run, "call") == ["***", False]
    assert any("is not given UNDECLARED; to pass it on" in each for each in run.notices)


def test_a_variable_cannot_add_options_to_the_sandbox(offline):
    step = boxed("show", "echo $B", env={"A": "${text.a}"})
    text = {
        "id": "text",
        "run": """printf %s '{"a": "1\\u0000--setenv\\u0000B\\u00002"}'""",
    }
    assert "A holds a NUL" in offline(pipeline(text, step)).json["error"]


@pytest.mark.parametrize(
    "action",
    [
        {"run": "mkdir src; echo 1 > src/new; echo 2 > a.txt"},
        {"wait": {"until": "mkdir src; echo 1 > src/new; echo 2 > a.txt"}},
        {"python": {"call": "lib:write"}, "env": {"A": "b"}},
    ],
)
def test_what_it_writes_is_held_to_writes(offline, tmp_path, monkeypatch, action):
    monkeypatch.setattr("squadron_gen.runtime.task.writes.authors.BRIEF_SECONDS", 60)
    repository(tmp_path)
    lib = "import os\ndef write(): os.system('mkdir src; echo 1 > src/new; echo 2 > a.txt')"
    text = pipeline(boxed("write", **action), writes="src/**")
    run = offline(text, files={"lib.py": lib})
    assert "a.txt is outside `writes`" in run.json["error"]
    assert (run.lines("a.txt"), run.lines("src/new")) == (["a"], ["1"])


def test_it_cannot_change_what_runs_next_or_lies_outside(offline, tmp_path):
    folder = repository(tmp_path)
    put(folder / "app/file", "")
    tries = [".git/hooks/pre-commit", "main.yaml"]
    script = "; ".join(f"(echo x >> {path}) || echo no" for path in tries)
    steps = boxed("top", script), boxed("app", "touch ../new || echo no", cwd="app")
    run = offline(pipeline(*steps))
    assert (output(run, "top"), output(run, "app")) == ("no\nno", "no")


def test_the_permissions_around_a_command_are_for_agents(offline):
    inner = {"id": "show", "run": "echo $DEPLOY | rev"}
    loop = {
        "id": "each",
        "permissions": "sandboxed",
        "loop": {"over": [1], "steps": [inner]},
    }
    run = offline(pipeline(loop, permissions="sandboxed"))
    assert KEY[::-1] in json.dumps(output(run, "each"))


def test_a_poll_tells_of_its_refusals_and_a_timeout_ends_the_sandbox(offline, serve):
    web = serve(WebServer())
    poll = {"until": f"python fetch.py http://{web.address}/", "every": 1}
    run = offline(
        pipeline(
            boxed("poll", wait=poll, network=["index.test"]),
            boxed("slow", "sleep 600", network=["index.test"], timeout=0.2),
        ),
        files={"fetch.py": FETCH},
    )
    assert f"the sandbox refused {web.address}" in json.dumps(logged(run)[0])
    assert "timed out" in run.json["error"]


def test_an_agents_shell_and_its_tool_each_have_their_own(offline, model, serve):
    ours, its = serve(WebServer()), serve(WebServer())
    script = f"python fetch.py http://{ours.address}/ http://{its.address}/; echo $DEPLOY,$MINE | rev"
    tool = {"description": "Try", "run": script, "permissions": "sandboxed"}
    tool |= {"network": [its.address], "env": {"MINE": "${env.DEPLOY}"}}
    spawn = {"agent": "anthropic", "model": "sonnet", "task": "Go", "tools": ["try"]}
    step = boxed(
        "fix", spawn=spawn, network=[ours.address], env={"DEPLOY": "${env.DEPLOY}"}
    )
    model.queue(call("shell", command=script), call("try"), Say("Done"))
    run = offline(
        pipeline(step, tools={"try": tool}, secrets=["DEPLOY"]),
        files={"fetch.py": FETCH},
    )
    entries = logged(run)[0]["entries"]
    shell, tool = (each["text"] for each in entries if each["kind"] == "result")
    assert shell.startswith("hello\n403\n,\n") and f"refused {its.address}" in shell
    assert tool.startswith(f"403\nhello\n{KEY[::-1]},\n")
    assert f"refused {ours.address}" in tool


def test_a_resume_notices_another_sandbox(offline):
    gate = {"id": "ask", "gate": "Go?"}
    run = offline(pipeline(boxed("test", "true", network=["a.test"]), gate))
    run.edit("a.test", "b.test")
    with pytest.raises(Exception, match="has changed since it ran"):
        run.answer()


def test_the_first_edition_stored_no_sandbox(offline):
    steps = {"id": "test", "run": "echo 1 >> log"}, {"id": "ask", "gate": "Go?"}
    run = offline(pipeline(*steps), edition=FIRST_EDITION)
    run.edit('"id": "test"', '"id": "test", "permissions": "sandboxed"')
    assert run.resume().lines() == ["1"]


def test_without_bubblewrap_nothing_runs(here, monkeypatch):
    here.write(pipeline({"id": "first", "run": "touch ran"}, boxed("test", "true")))
    monkeypatch.setattr(
        "squadron_gen.agents.tools.sandbox._bubblewrap", lambda *_: None
    )
    for command in "doctor", "run":
        done = here.sq(command, "main.yaml", code=1)
        assert "install bubblewrap" in done.stdout + done.stderr
    assert not (here / "ran").exists()
