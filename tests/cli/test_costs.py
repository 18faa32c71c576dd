"""`squadron costs`, and its agreement with every other account of a run."""

import pytest

from tests.support.model_server import ModelServer

PIPELINE = """
name: %s
agent: anthropic
steps:
  - id: all
    loop: {over: 2, steps: [{id: ask, spawn: {model: sonnet, task: Go}}]}
  - {id: odd, spawn: {model: claude-unheard-of, task: Go}}
  - {id: check, run: test -f mended}
  - {id: last, spawn: {model: haiku, task: Go}}
"""


def test_failed_resumed_and_unlabelled_runs_add_up(project, api, name):
    def costs(*words):
        return project.sq("costs", "--pipeline", name, "--json", *words).json

    project.write(PIPELINE % name)
    with ModelServer(respond=lambda seen: "Done.") as model:
        project.env |= model.env()
        failed = project.sq("run", "main.yaml", code=1).json
        run = failed["runId"]
        assert costs()["costUsd"] == failed["usage"]["costUsd"] > 0
        (project / "mended").touch()
        usage = project.sq("resume", run).json["usage"]

    assert usage["costUsd"] > failed["usage"]["costUsd"]
    (listed,) = project.sq("runs", "--pipeline", name, "--since", "1h", "--json").json
    assert (
        listed["usage"]
        == usage
        == project.sq("runs", "show", run, "--json").json["usage"]
    )
    by_step = costs("--by", "step")
    assert [row["step"] for row in by_step["rows"]] == ["all/ask", "last", "odd"]
    assert sum(row["costUsd"] for row in by_step["rows"]) == pytest.approx(
        usage["costUsd"]
    )

    # As a run of an earlier release has none.
    api.patch(f"flow_runs/{run}/labels", json={"squadron.spending": ""})
    table = project.sq("costs", "--pipeline", name, "--by", "model").stdout
    assert f"${usage['costUsd']:.4f} plus unpriced claude-unheard-of" in table
    assert "sonnet" in table and "haiku" in table
    assert api.get(f"flow_runs/{run}").json()["labels"]["squadron.spending"]
    assert costs("--since", "2999-01-01", "--by", "day")["rows"] == []
