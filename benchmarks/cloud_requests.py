"""Count the requests that runs make of Prefect Cloud, through the tests' stand-in for it.

Usage: python benchmarks/speed.py requests
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

from tests.support.doubles import CloudDoor
from tests.support.hosts import Prefect
from tests.support.model_server import ModelServer, call

SQUADRON = str(Path(sys.executable).with_name("squadron"))
# The requests that each plan allows an account in a minute.
PLANS = {"Hobby": 625, "Starter": 1250, "Team": 2500, "Pro": 5000}
TURN_SECONDS, STEPS, TURNS = 5, 20, 20
FOLLOWERS = {"`run --deployment`": "pnu_first", "`logs --follow`": "pnu_second"}
AGENT = {"agent": "anthropic", "model": "sonnet", "task": "Go", "permissions": "edit"}


def saved(name: str, steps: Sequence[object]) -> str:
    Path(f"{name}.json").write_text(json.dumps({"name": name, "steps": steps}))
    return f"{name}.json"


def look(number: int) -> Any:
    """No two calls are alike, so the agent is not told that it repeats itself."""
    return call("list", path="." + "/." * number)


def requests_of(door: CloudDoor, env: dict[str, str], steps: Sequence[object]) -> int:
    door.requests.clear()
    command = [SQUADRON, "run", saved("counted", steps)]
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return len(door.requests)


def per_step(door: CloudDoor, env: dict[str, str]) -> float:
    few, many = (
        requests_of(door, env, [{"id": f"s{n}", "run": "echo a"} for n in range(size)])
        for size in (1, 1 + STEPS)
    )
    return (many - few) / STEPS


def per_turn(door: CloudDoor, env: dict[str, str]) -> float:
    counts = []
    for turns in 1, 1 + TURNS:
        with ModelServer(*map(look, range(turns)), "Done.") as model:
            steps = [{"id": "work", "spawn": AGENT}]
            counts.append(requests_of(door, env | model.env(), steps))
    return (counts[1] - counts[0]) / TURNS


def one_minute(door: CloudDoor, env: dict[str, str]) -> tuple[list[Any], int]:
    """The requests and the turns of a deployed agent's minute, with its followers'."""
    has_begun, is_over, turns = threading.Event(), threading.Event(), count()
    times = []

    def respond(_: object) -> Any:
        has_begun.set()
        if is_over.wait(TURN_SECONDS):
            return "Done."
        times.append(time.monotonic())
        return look(next(turns))

    def start(key: str, *words: str) -> "subprocess.Popen[Any]":
        own = env | model.env() | door.env(key)
        return subprocess.Popen([SQUADRON, *words], env=own, text=True, **pipes)

    file = saved("deployed", [{"id": "work", "spawn": AGENT}])
    pipes: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with (
        ModelServer(respond=respond) as model,
        start(door.AUTHOR, "serve", file) as server,
    ):
        try:
            assert server.stderr and any("Serving" in line for line in server.stderr)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            first, second = FOLLOWERS.values()
            followers = [start(first, "run", file, "--deployment")]
            assert has_begun.wait(180)
            followers.append(start(second, "logs", "latest", "--follow"))
            time.sleep(15)
            began = time.monotonic()
            time.sleep(60)
            is_over.set()
            for follower in followers:
                said = follower.communicate()[1]
                assert follower.returncode == 0, said
        finally:
            server.terminate()
    sent = [each for each in door.requests if began <= each.at < began + 60]
    return sent, sum(began <= at < began + 60 for at in times)


def main() -> None:
    # Not the private server, whose password the door cannot put into a socket's messages.
    server = Prefect.start(Path("open-server").absolute())
    try:
        report(server.url)
    finally:
        server.service.kill()


def report(server: str) -> None:
    with CloudDoor(server) as door:
        door.keys |= set(FOLLOWERS.values())
        env = os.environ | door.env()
        # The first run of a flow makes a few more.
        requests_of(door, env, [{"id": "a", "run": "true"}])
        print(f"requests for a step: {per_step(door, env):.2f}")
        print(f"requests for a tool turn: {per_turn(door, env):.2f}")
        sent, turns = one_minute(door, env)
    for name, key in FOLLOWERS.items():
        print(f"requests for a minute of {name}: {sum(s.key == key for s in sent)}")
    # Looking for new runs is the worker's own, however many it has.
    own = [s for s in sent if s.key == door.AUTHOR and "scheduled" not in s.path]
    print(f"requests for a minute of a deployed agent, with {turns} turns: {len(own)}")
    for plan, limit in PLANS.items():
        print(
            f"such runs at once on {plan}, at {limit:,} a minute: {limit // len(own)}"
        )


if __name__ == "__main__":
    main()
