"""Every built-in pipeline, with thinking on. Run by scripts/test-agents."""

import json
from pathlib import Path

import pytest
import yaml

import squadron_gen
from tests.support.adapters import slow
from tests.support.builders import make_ready
from tests.support.sample_project import (  # noqa: F401
    builders,
    home,
    plain,
    play,
    repo,
    sample,
    team,
)
from tests.support.team import scored

pytestmark = slow()

BUILT_IN = sorted(Path(squadron_gen.__file__).with_name("pipelines").glob("*.yaml"))


@pytest.mark.parametrize("path", BUILT_IN, ids=lambda path: path.stem)
@pytest.mark.parametrize("model", [None, "opus-xhigh"])
def test_a_pipeline_completes(play, builders, team, sample, path, model):  # noqa: F811
    def respond(seen):
        is_judge = '"score"' in json.dumps(seen.format)
        return scored(95) if is_judge else builders(seen)

    team.server.respond = respond
    if path.stem in ("implement-plan", "tasks-plan"):
        make_ready(sample)
    if path.stem == "tasks-plan":
        next(sample.folder.glob("**/102-tasks.*.md")).unlink()
    params = yaml.safe_load(path.read_text())["params"]
    args = {"plan": "100"} if "plan" in params else {"slice": "101"}
    run = play(path.stem, {"model": model}, **args)
    for _ in range(5):
        if run.status == "halted":
            # Only the checkpoints that the pipeline itself has.
            assert run.outcome.waiting[0].address.endswith(" checkpoint")
            assert "Open problem" not in run.prompts[0]
            run.answer()
    assert (run.status, run.problems) == ("completed", []), run.json
    requests = team.server.requests
    assert requests and (not model or {seen.effort for seen in requests} == {"xhigh"})
