"""Agent steps, secrets and `doctor` from the command line."""

import pytest

from tests.support.agent_programs import program_env
from tests.support.doubles import SocksProxy
from tests.support.model_server import Fail, ModelServer, call
from tests.support.project import eventually


@pytest.fixture
def model(project):
    with ModelServer() as server:
        project.env |= server.env()
        yield server


def test_equal_prompts_are_each_asked_and_paid_for_once(project, model):
    model.queue(*"abcdef")
    project.write("""
        name: same
        agent: anthropic
        steps:
          - {id: round, spawn: {task: Go, model: sonnet}, restart: {step: round, when: "true", maxRestarts: 2}}
          - id: each
            loop: {over: [a, a, a], steps: [{id: turn, spawn: {task: "${item}", model: sonnet}}]}
          - {id: gate, gate: {prompt: Go?, onReject: fail}}
    """)
    first = project.sq("run", "main.yaml", code=2)
    assert "paid for by the API account of ANTHROPIC_API_KEY" in first.stderr
    done = project.sq("resume", "-t", first.token, "--approve", "yes").json
    assert [done["steps"][name]["output"] for name in ("round", "each")] == [
        "c",
        [*"def"],
    ]
    assert (len(model.requests), done["usage"]["inputTokens"]) == (6, 600)
    assert done["usage"]["costUsd"] > 0
    tree = project.sq("runs", "show", done["runId"], "--json").json["tree"]
    assert [row["usage"]["outputTokens"] for row in tree if row["type"] == "spawn"] == [
        20
    ] * 6


def test_claude_code_edits_a_file_and_pauses_on_the_budget(project, tmp_path_factory):
    with ModelServer(
        call("Write", file_path=str(project / "made"), content="x"), "Done", "Again"
    ) as server:
        env = program_env("claude-code", server, tmp_path_factory.mktemp("home"))
        project.write("""
            name: claude
            budget: {tokens: 200}
            steps:
              - {id: a, spawn: Make a file}
              - {id: b, spawn: Once more}
        """)
        env["SQUID_AGENT"] = "claude-code"
        first = project.sq("run", "main.yaml", env=env, code=2)
        assert (project / "made").read_text() == "x"
        assert (
            project.sq("resume", "-t", first.token, "--approve", "yes", env=env).json[
                "output"
            ]
            == "Again"
        )


def test_a_two_line_secret_is_nowhere_in_prefect(project, api):
    lines = ["first-line-51d7", "second-line-a0c3"]
    block = {"name": "deploy-key", "data": {"value": "from-block-77e1"}}
    block["block_type_id"] = api.get("/block_types/slug/secret").json()["id"]
    schemas = api.post(
        "/block_schemas/filter",
        json={"block_schemas": {"block_type_id": {"any_": [block["block_type_id"]]}}},
    )
    api.post(
        "/block_documents/", json=block | {"block_schema_id": schemas.json()[0]["id"]}
    ).raise_for_status()
    project.write("""
        name: secretive
        secrets: {TOKEN: null, KEY: deploy-key}
        steps:
          - id: leak
            retry: {maxAttempts: 2, delayMs: 1}
            run: |
              printf '%s\\n' "$TOKEN" ${env.KEY} > seen
              cat seen; tail -n 2 seen >&2; exit 1
    """)
    assert (
        "the secret TOKEN is missing" in project.sq("run", "main.yaml", code=1).stderr
    )
    done = project.sq("run", "main.yaml", "-v", env={"TOKEN": "\n".join(lines)}, code=1)
    assert project.lines("seen") == [*lines, "from-block-77e1"]
    assert done.json["error"] == "Command failed (exit 1): ***\n***"

    run_id = done.json["runId"]
    mine = {"flow_run_id": {"any_": [run_id]}}
    eventually(
        lambda: "Failed" in api.post("/task_runs/filter", json={"task_runs": mine}).text
    )
    eventually(
        lambda: "prefect.task-run.Failed"
        in api.post(
            "/events/filter",
            json={"filter": {"related": {"id": [f"prefect.flow-run.{run_id}"]}}},
        ).text
    )
    stored = [
        api.get(f"/flow_runs/{run_id}"),
        api.post(
            f"/flow_runs/{run_id}/input/filter", json={"prefix": "", "limit": 1000}
        ),
        api.post("/logs/filter", json={"logs": mine}),
        api.post("/task_runs/filter", json={"task_runs": mine}),
        api.post(
            "/events/filter",
            json={"filter": {"related": {"id": [f"prefect.flow-run.{run_id}"]}}},
        ),
    ]
    assert all("***" in response.text for response in stored)
    stored.append(api.post("/artifacts/filter", json={"artifacts": mine}))
    code = project.sq("compile", "--stdout", "main.yaml").stdout
    everything = "".join(
        [done.stdout, done.stderr, code, *(response.text for response in stored)]
    )
    assert [secret for secret in project.lines("seen") if secret in everything] == []


NEEDY = """
    name: needy
    params: {model: gpt54}
    steps:
      - {id: first, run: touch ran}
      - dispatch: {name: ask, prompt: Go, model: "{model}"}
"""


def test_what_is_missing_is_named_before_the_first_step(project):
    project.write(NEEDY)
    assert (
        "✗ the key OPENAI_API_KEY: set "
        in project.sq("doctor", "main.yaml", code=1).stdout
    )
    assert (
        "OPENAI_API_KEY (for ask) is missing"
        in project.sq("run", "main.yaml", code=1).stderr
    )
    assert (
        'did you mean "sonnet"'
        in project.sq("run", "main.yaml", "-m", "sonet", code=1).stderr
    )
    assert not (project / "ran").exists()
    project.write("OPENAI_API_KEY=dummy", ".env")
    assert "✓ the key OPENAI_API_KEY" in project.sq("doctor", "main.yaml").stdout
    assert "✓ the key OPENAI_API_KEY" in project.sq("doctor").stdout


def test_explain_and_a_live_check(project, model):
    project.write(NEEDY)
    (row,) = project.sq(
        "run", "main.yaml", "--explain", "-p", "model=haiku", "--json"
    ).json
    assert (row["step"], row["alias"], row["adapter"]) == ("ask", "haiku", "anthropic")
    model.queue("ready", Fail(401, "wrong key"))
    assert (
        "✓ a call through openai" in project.sq("doctor", "main.yaml", "--live").stdout
    )
    assert "wrong key" in project.sq("doctor", "main.yaml", "--live", code=1).stdout
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "cwd: inner\nsteps: [{id: a, pipeline: kid.yaml}]",
        "steps: [{id: a, cwd: inner, pipeline: kid.yaml}]",
        "steps: [{id: a, cwd: inner, loop: {over: [1], steps: [REVIEW]}}]",
    ],
)
def test_the_check_before_a_run_looks_where_the_step_will(project, model, text):
    review = "{review: {template: mine, input: notes.md}}"
    project.write(f"name: main\n{text.replace('REVIEW', review)}")
    project.write(f"name: kid\nsteps: [{review}]", "kid.yaml")
    project.write("Notes", "inner/notes.md")
    project.write("default_model = 'haiku'", "inner/.squadron.toml")
    project.write(
        "{name: mine, system_prompt: Be fair., prompt_template: Look.}",
        "inner/project-documents/user/templates/mine.yaml",
    )
    model.queue('{"verdict": "PASS", "summary": "Fine", "findings": []}')
    assert project.sq("run", "main.yaml").json["status"] == "completed"
    assert "Be fair." in str(model.requests)


def test_a_step_with_its_own_folder_keeps_the_projects_default_model(project, model):
    project.write("default_model = 'haiku'", ".squadron.toml")
    project.write("default_model = 'gpt54'", "inner/.squadron.toml")
    project.write(
        "name: a\nsteps: [{id: b, spawn: {task: Go, cwd: inner, agent: anthropic}}]"
    )
    (row,) = project.sq("run", "main.yaml", "--explain", "--json").json
    assert row["alias"] == "haiku"


def test_a_run_works_with_a_socks_proxy_and_keeps_loopback_off_it(project, model):
    model.queue("Done")
    project.write("name: main\nsteps: [{dispatch: {prompt: Go, model: haiku}}]")
    with SocksProxy() as proxy:
        env = {"ALL_PROXY": f"socks5://{proxy.address}"}
        assert project.sq("run", "main.yaml", env=env).json["output"] == "Done"
    assert proxy.ports == []


def test_doctor_names_what_each_cloud_lacks(project):
    report = project.sq("doctor", env={"CLOUD_ML_REGION": "global"}).stdout
    lacking = {line.partition(":")[0] for line in report.splitlines()}
    assert "✓ the setting CLOUD_ML_REGION" in report
    assert lacking >= {
        "✗ the setting AWS_REGION",
        "✗ a login to AWS",
        "✗ the setting ANTHROPIC_VERTEX_PROJECT_ID",
        "✗ a login to Google",
        "✗ the setting ANTHROPIC_FOUNDRY_RESOURCE",
        "✗ the key ANTHROPIC_FOUNDRY_API_KEY",
        "✗ the setting AZURE_OPENAI_ENDPOINT",
        "✗ the setting OPENAI_API_VERSION",
        "✗ the key AZURE_OPENAI_API_KEY",
    }
