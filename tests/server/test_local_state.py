"""Damaged state and odd bytes get a quick message that names the cause."""

import sqlite3
import uuid
from contextlib import closing

import pytest


@pytest.fixture
def server_folder(project):
    project.env["SQUADRON_STATE_DIR"] = str(project / "state")
    (folder := project / "state/server").mkdir(parents=True)
    return folder


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run", "main.yaml", "-p", "v=caf\udce9"], r'"v=caf\xe9" is not UTF-8'),
        (["run", "main.yaml", "--as", "Ren\udce9"], "is not UTF-8"),
        (["resume", "latest", "--approve=yes", "--input=v=\udce9"], "is not UTF-8"),
        (["run", "main.yaml", "--args-json", r'{"v": "\ud800"}'], "surrogates"),
    ],
)
def test_an_argument_that_is_not_text(project, args, cause):
    project.write("name: a\nsteps: [{id: a, run: 'echo ${args.v}'}]")
    assert cause in project.sq(*args, code=1).stderr


@pytest.mark.parametrize("content", [b"\xff\x00\xfe", b'{"pid": "x"}', b"{"])
def test_a_damaged_note_of_the_server(project, server_folder, content):
    (server_folder / "process.json").write_bytes(content)
    for command in ("status", "stop"):
        assert "process.json is damaged" in project.sq("server", command).stderr


@pytest.mark.parametrize("kept", [50, 5000, 100_000])
def test_a_truncated_database(project, server_folder, kept):
    file = server_folder / "prefect.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE t AS SELECT zeroblob(200000) AS v")
    file.write_bytes(file.read_bytes()[:kept])
    refused = project.sq("runs", code=1).stderr
    assert f"{file} is damaged" in refused and "Starting" not in refused


def test_every_id_that_is_printed_names_one_run(project, api, name):
    project.write(f"name: {name}\nsteps: [{{id: ok, gate: Go?}}]")
    waiting = project.sq("run", "main.yaml", code=2).json
    run, gate = waiting["runId"], waiting["requiresApproval"]
    for each in (run, run[-8:], gate["shortId"], gate["resumeToken"]):
        assert project.sq("runs", "show", each, "--json").json["runId"] == run

    flow, twin = api.get(f"/flow_runs/{run}").json()["flow_id"], uuid.uuid4().hex
    body = {"flow_id": flow, "name": twin, "tags": ["squadron"]}
    ids = [api.post("/flow_runs/", json=body).json()["id"] for _ in range(2)]
    listed = project.sq("runs", "--pipeline", name).stdout
    refused = project.sq("runs", "show", twin, code=1).stderr
    assert all(each in listed and each in refused for each in ids)
