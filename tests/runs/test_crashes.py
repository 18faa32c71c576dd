"""Kill a run at random moments, and resume it until it is done.

SQUADRON_TEST_CRASH_ROUNDS sets the number of rounds, or a batch of them as FROM:TO.
Every fifth kills the server too, so these rounds have a server of their own.
"""

import os
import random
import shutil
import signal
import time
import uuid
from collections import Counter

import pytest

from tests.support.project import Project, eventually, is_gone

SEEDS = range(*map(int, os.environ.get("SQUADRON_TEST_CRASH_ROUNDS", "3").split(":")))
pytestmark = pytest.mark.xdist_group("crashes")

WORK = "key=%s; echo $$ >> pids; echo $key >> log; sleep 0.1; test ! -f hang || sleep 600; echo $key"

PIPELINE = """
name: {name}
steps:
  - id: first
    run: |
      {first}
  - id: both
    parallel:
      branches:
        wide:
          - id: each
            loop:
              over: 3
              maxConcurrent: 2
              steps:
                - id: turn
                  run: |
                    {turn}
                - {{id: gate, when: $index == 1, gate: Go?}}
                - id: behind
                  when: $gate.approved
                  run: |
                    {behind}
        narrow:
          - id: draft
            run: |
              {draft}
          - id: count
            transform: "${{count.json}}i"
            restart: {{step: draft, when: $count.json != ii}}
  - {{id: pause, wait: 0.3s}}
  - id: poll
    wait:
      until: test -f polled || ! touch polled && echo ready
      every: 0.2s
  - id: last
    run: |
      {last}; echo ${{both.json}} ${{poll.stdout}}
finally:
  - id: tidy
    run: |
      {tidy}
  - {{id: linger, wait: 0.2s}}
  - id: tell
    run: |
      {tell}
"""
KEYS = {
    "first": "first",
    "turn": "turn${index}",
    "behind": "behind",
    "draft": "draft${count.json}",
    "last": "last",
    "tidy": "tidy-${run.status}",
    "tell": "tell",
}


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    env = {"SQUADRON_STATE_DIR": str(tmp_path_factory.mktemp("state"))}
    yield env
    Project(tmp_path_factory.mktemp("stop")).sq("server", "stop", "--force", env=env)
    # A run that was killed as it started a server has left no note of that one, which
    # `stop` therefore misses. A server goes when its folder does.
    shutil.rmtree(env["SQUADRON_STATE_DIR"])


def prepare(project, env):
    project.env |= env
    name = f"crash-{uuid.uuid4().hex[:8]}"
    project.write(
        PIPELINE.format(name=name, **{step: WORK % key for step, key in KEYS.items()})
    )


@pytest.fixture(scope="module")
def undisturbed(own_server, tmp_path_factory):
    prepare(project := Project(tmp_path_factory.mktemp("whole")), own_server)
    token = project.sq("run", "main.yaml", code=2).token
    envelope = project.sq("resume", "--token", token, "--approve", "yes").json
    assert set(Counter(project.lines()).values()) == {1}
    return envelope, set(project.lines())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_run_ends_as_an_undisturbed_one(
    project, own_server, undisturbed, seed
):
    prepare(project, own_server)
    chance, words = random.Random(seed), ["run", "main.yaml"]
    kills, kills_server = chance.randint(1, 3), seed % 5 == 0
    # In every third round, whatever was cut off is repeated with no question.
    journaled, repeats, consents = {}, seed % 3 == 0, 0
    while True:
        before = len(project.lines())
        running = project.start(*words)
        # Half of the rounds keep their kills for what follows the gate.
        if kills and (
            seed % 2 == 0 or "--approve" in words or "behind" in project.lines()
        ):
            kills -= 1
            # From the first command on, so that the moment falls within the run.
            wanted = before + chance.randint(0 if before else 1, 5)
            eventually(
                lambda n=wanted, r=running: len(project.lines()) >= n
                or r.code is not None
            )
            time.sleep(chance.uniform(0, 0.4))
            if kills_server:
                kills_server = False
                os.kill(
                    project.sq("server", "status", "--json").json["pid"], signal.SIGKILL
                )
                time.sleep(chance.uniform(0, 0.5))
            # A command that outlived its driver would now stay, and be found below.
            (project / "hang").touch()
            time.sleep(chance.uniform(0, 0.15))
            running.signal(signal.SIGKILL)
        done = running.wait()
        assert done.code in (0, 2, -signal.SIGKILL), done.stderr
        if done.code == 0:
            break
        # No other run is under way on this server.
        shown = project.sq("runs", "show", "latest", "--json").json
        assert shown["pipeline"] == project.lines("main.yaml")[1][6:]
        assert all(is_gone(int(pid)) for pid in project.lines("pids"))
        (project / "pids").unlink(missing_ok=True)
        (project / "hang").unlink(missing_ok=True)
        counts = Counter(project.lines())
        for row in shown["tree"]:
            if row["type"] == "run" and row["status"] == "completed":
                key = row["output"].partition("\n")[0]
                journaled.setdefault(key, counts[key])
        words = ["resume", shown["runId"], *["--rerun"] * repeats]
        for gate in shown["waiting"]:
            is_rerun = "was cut off" in gate["prompt"]
            if not (repeats and is_rerun):
                words += ["--token", gate["resumeToken"], "--approve", "yes"]
                consents += is_rerun
                break

    expected, keys = undisturbed
    assert (done.json["output"], done.json["steps"]) == (
        expected["output"],
        expected["steps"],
    )
    counts = Counter(project.lines())
    assert set(counts) == keys >= {"tidy-completed", "tell"}
    assert {key: counts[key] for key in journaled} == journaled
    assert repeats or counts.total() - len(counts) <= consents
