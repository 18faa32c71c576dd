"""What Prefect has of a run's keys, and of a run that has been deleted."""

import uuid

from tests.support.model_server import ModelServer
from tests.support.project import eventually


def kept(api, run):
    """By kind, all that Prefect has for a run."""
    of_run = {"flow_run_id": {"any_": [run]}}
    resource = {"resource": {"id_prefix": [f"squadron.run.{run}"]}}
    queries = {
        "runs": ("/flow_runs", {"flow_runs": {"id": {"any_": [run]}}}),
        "inputs": (f"/flow_runs/{run}/input", {"prefix": "", "limit": 200}),
        "logs": ("/logs", {"logs": of_run}),
        "artifacts": ("/artifacts", {"artifacts": of_run}),
        "events": ("/events", {"filter": resource}),
    }
    found = {k: api.post(f"{path}/filter", json=q) for k, (path, q) in queries.items()}
    assert all(response.is_success for response in found.values())
    return {kind: response.text for kind, response in found.items()}


def test_a_key_among_the_arguments_reaches_commands_and_no_record(project, api):
    first, second = (f"made-up-{uuid.uuid4().hex}" for _ in range(2))
    project.write("""
        name: keyed
        args: {api_token: {required: true, type: string}, site: {required: true}}
        steps:
          - {id: print, run: 'echo ${args.api_token}'}
          - {id: copy, transform: $args.api_token}
          - {id: ask, gate: 'Use ${args.api_token} on ${args.site}?'}
          - {id: use, run: 'echo ${args.api_token} ${copy.json} ${args.site} >> seen'}
    """)
    site = f"https://bot:{second}@example.com"
    given = "-p", f"api_token={first}", "-p", f"site={site}"
    waiting = project.sq("run", "main.yaml", *given, code=2)
    run, gate = waiting.json["runId"], waiting.json["requiresApproval"]
    assert gate["prompt"] == "Use *** on https://bot:***@example.com?"
    done = project.sq("resume", run, "--approve", "yes")
    assert project.lines("seen") == [f"{first} {first} {site}"]

    shown = project.sq("runs", "show", run, "--json")
    assert shown.json["args"]["api_token"] == "***"
    printed = [each.stdout + each.stderr for each in (waiting, done, shown)]
    assert "***[" not in str(printed)
    everything = str([printed, kept(api, run)])
    assert first not in everything and second not in everything

    fork = project.sq("runs", "fork", run, "--from", "ask", code=2).json["runId"]
    project.sq("resume", fork, "--approve", "yes")
    assert project.lines("seen") == [f"{first} {first} {site}"] * 2


def test_deleting_a_run_leaves_its_artifacts_and_events(project, api):
    """As docs/reference/secrets.md says."""
    project.write("""
        name: deleted
        steps:
          - {id: work, spawn: {agent: anthropic, model: sonnet, task: Say it}}
          - {id: ask, gate: Is this remembered?}
    """)
    with ModelServer("A reply to remember") as model:
        run = project.sq("run", "main.yaml", env=model.env(), code=2).json["runId"]
    eventually(lambda: "Is this remembered?" in kept(api, run)["events"])
    assert "A reply to remember" in kept(api, run)["inputs"]

    assert api.delete(f"/flow_runs/{run}").is_success
    eventually(lambda: kept(api, run)["logs"] == "[]")
    left = kept(api, run)
    assert "A reply to remember" in left["artifacts"]
    assert "Is this remembered?" in left["events"]
    assert "A reply to remember" not in left["inputs"]
