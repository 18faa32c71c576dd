"""Print each figure of `speed.py` for this source tree, as a ratio to another tree's.

Each tree has a process and a private server of its own. The two take turns, command by
command, so that they meet the same load. Sizes are a tenth of those of `speed.py`.
After one round of everything, the time that is left goes to the worst ratios.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import psutil
import speed

# `peer` needs an outside tool, and `run` has what `release` and `start` measure.
NAMES = [name for name in speed.BENCHMARKS if name not in ("peer", "release", "start")]
# The ratio above which a time counts as slower.
LIMIT = 1.1
# `validate` has a goal of its own, which `speed.py compile` measures.
EXEMPT = "validate"
# For the last commands to end, and the servers to stop.
CLOSING_SECONDS = 25


class Side:
    """A process that runs benchmarks on one tree, and asks before each command."""

    def __init__(self, tree: Path, scratch: Path) -> None:
        code = speed.importable_copy(tree, scratch)
        self.process = subprocess.Popen(
            [sys.executable, speed.__file__],
            env=os.environ | {"PYTHONPATH": str(code), speed.TREE_VARIABLE: str(tree)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        # By benchmark, and then by label and unit.
        self.figures: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(dict)
        self.failed: set[str] = set()

    def send(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def listen(self, name: str) -> bool:
        """Take in what it says until it stops. Returns whether it wants another turn."""
        for line in self.process.stdout or ():
            match json.loads(line):
                case ["figure", label, value, unit]:
                    self.figures[name].setdefault((label, unit), []).append(value)
                case ["failed"]:
                    self.failed.add(name)
                case [state]:
                    return bool(state == "waiting")
        sys.exit(f"a benchmark process has ended during: {name}")


def let_servers_settle() -> None:
    """A server goes on storing a run's events, which would slow the other side."""
    for _ in range(20):
        if psutil.cpu_percent(interval=0.1) < 25:
            return


def take_turns(name: str, sides: list[Side], deadline: float) -> None:
    line = name
    while sides and time.monotonic() < deadline:
        waiting = []
        for side in sides:
            began = time.monotonic()
            side.send(line)
            if side.listen(name):
                waiting.append(side)
            if name in speed.ON_SERVER and time.monotonic() - began > 1:
                let_servers_settle()
        sides, line = waiting[::-1], "go"


def ratios(name: str, ours: Side, earlier: Side) -> list[tuple[float, str]]:
    """For each figure, the ratio of its medians, and a line that shows it."""
    found = []
    for (label, unit), values in ours.figures[name].items():
        if others := earlier.figures[name].get((label, unit)):
            now, then = statistics.median(values), statistics.median(others)
            shown = f"{now:8.3f} / {then:8.3f} {unit:2}  x{len(values)}"
            found.append((now / then, f"{shown}  {name}: {label}"))
    return found


def is_slower(ratio: float, line: str) -> bool:
    return ratio > LIMIT and f": {EXEMPT}" not in line


def compare(names: list[str], ours: Side, earlier: Side, deadline: float) -> set[str]:
    """Returns the benchmarks that had a whole round."""
    rounds, took = Counter[str](), dict.fromkeys(names, 0.0)

    def urgency(name: str) -> tuple[bool, bool, int, float]:
        found = ratios(name, ours, earlier)
        worst, _ = max(found, default=(0, ""))
        is_doubtful = any(is_slower(*each) for each in found) and rounds[name] < 3
        return not rounds[name], is_doubtful, -rounds[name], worst

    while True:
        left, failed = deadline - time.monotonic(), ours.failed | earlier.failed
        fitting = [n for n in names if took[n] * 1.2 < left and n not in failed]
        if not fitting:
            return set(rounds)
        name, began = max(fitting, key=urgency), time.monotonic()
        sides = [ours, earlier] if rounds[name] % 2 else [earlier, ours]
        take_turns(name, sides, deadline)
        if time.monotonic() >= deadline:
            return set(rounds)
        rounds[name] += 1
        took[name] = time.monotonic() - began
        print(f"{name} took {took[name]:.0f} s", file=sys.stderr)


def report(names: list[str], finished: set[str], ours: Side, earlier: Side) -> bool:
    """Returns whether everything was measured, and is within the limit."""
    print("ratio       now /  earlier  rounds")
    is_good = True
    for name in names:
        found = ratios(name, ours, earlier)
        for ratio, line in found:
            print(f"{ratio:5.2f}{'!' if is_slower(ratio, line) else ' '} {line}")
            is_good &= not is_slower(ratio, line)
        if name in ours.failed | earlier.failed:
            print(f"{name} failed")
            is_good = False
        elif name not in finished:
            print(f"{name} was not finished in the time given")
            is_good = False
    return is_good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="the other source tree")
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(NAMES)}")
    parser.add_argument("--minutes", type=float, default=8, help="8 by default")
    given = parser.parse_intermixed_args()
    names = given.names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if not (given.earlier / "squadron_gen").is_dir():
        parser.error(f"{given.earlier} has no folder squadron_gen")
    deadline = time.monotonic() + given.minutes * 60 - CLOSING_SECONDS
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = Side(speed.HERE.parent, scratch / "now")
        stack.enter_context(ours.process)
        earlier = Side(given.earlier.resolve(), scratch / "old")
        stack.enter_context(earlier.process)
        for side in ours, earlier:
            side.send("server" if speed.ON_SERVER.intersection(names) else "")
        for side in ours, earlier:
            side.listen("starting")
        finished = compare(names, ours, earlier, deadline)
        is_good = report(names, finished, ours, earlier)
    sys.exit(not is_good)


if __name__ == "__main__":
    main()
