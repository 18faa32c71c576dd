"""Print how long the product takes, as ratios to what it cannot be faster than.

Usage: python benchmarks/speed.py [NAME...]
"""

import compileall
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import squadron_gen

SQUADRON = str(Path(sys.executable).with_name("squadron"))
Command = Sequence[str]

# Forty lines with most kinds of step in them. N stands for the copy's number.
BLOCK = """\
  - id: build-N
    description: Build the image.
    run: podman build --tag ${args.image}:N .
    retry: {maxAttempts: 3, backoff: exponential}

  - id: checks-N
    parallel:
      branches:
        tests:
          - id: smoke-N
            run: podman run ${args.image}:N pytest -q
        security:
          - id: audit-N
            spawn:
              agent: claude-code
              task: |
                Audit the Containerfile of ${args.image}.
                The build printed: ${build-N.stdout}
                Answer as {"risk": 0-10, "hosts": []}.

  - id: approve-N
    when: $audit-N.json.risk < 5
    gate:
      prompt: Ship ${args.image}?
      preview: $audit-N.json

  - id: roll-out-N
    when: $approve-N.approved
    loop:
      over: $audit-N.json.hosts
      as: host
      steps:
        - id: ship-N
          run: ship --to ${host} ${args.image}:N
          timeout: 60

  - id: summary-N
    transform: '{"risk": ${audit-N.json.risk}, "shipped": ${roll-out-N.json}}'


"""


def pipeline(copies: int) -> str:
    steps = "".join(BLOCK.replace("N", str(number)) for number in range(copies))
    return f"name: sample\nargs:\n  image: {{required: true}}\nsteps:\n{steps}"


def timed(command: Command, code: int = 0) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != code:
        sys.exit(f"{command} exited {done.returncode}:\n{done.stderr}")
    return time.perf_counter() - began, done.stdout


def compare(label: str, ours: Command, base: Command, times: int = 15) -> None:
    """Medians of runs taken in turn, so that both meet the same load."""
    pairs = [(timed(ours)[0], timed(base)[0]) for _ in range(times)]
    show(label, *(statistics.median(side) for side in zip(*pairs, strict=True)))


def show(label: str, ours: float, base: float) -> None:
    print(f"{label}: {ours:.3f} s / {base:.3f} s = {ours / base:.2f}", flush=True)


def python(code: str) -> Command:
    return [sys.executable, "-c", code]


def compiling() -> None:
    Path("sample.yaml").write_text(pipeline(5))
    imports = python("import yaml, jinja2, jsonschema, black")
    compare(
        "compile 200 lines / importing its libraries",
        [SQUADRON, "compile", "sample.yaml"],
        imports,
    )


def replaying() -> None:
    steps = [{"id": f"s{n}", "run": f"echo {n}"} for n in range(1000)]
    gate = {"id": "gate", "gate": {"prompt": "Go?", "onReject": "fail"}}
    times = {}
    for name, body in ("empty", [gate]), ("empty", [gate]), ("long", [*steps, gate]):
        Path(f"{name}.json").write_text(json.dumps({"name": name, "steps": body}))
        running, envelope = timed([SQUADRON, "run", f"{name}.json"], code=2)
        resume = [SQUADRON, "resume", json.loads(envelope)["runId"]]
        time.sleep(10)  # The server is still storing the run's events.
        times[name] = running, statistics.median(timed(resume, 2)[0] for _ in range(3))
    ran, replayed = (a - b for a, b in zip(times["long"], times["empty"], strict=True))
    show("replaying 1,000 steps / running them", replayed, ran)


BENCHMARKS: dict[str, Callable[[], None]] = {"compile": compiling, "replay": replaying}


def main() -> None:
    for folder in sysconfig.get_path("purelib"), *squadron_gen.__path__:
        compileall.compile_dir(folder, quiet=2, workers=0)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            del os.environ[name]
        os.environ.update(
            SQUADRON_STATE_DIR=f"{scratch}/state",
            PREFECT_HOME=f"{scratch}/prefect",
            PREFECT_SERVER_ANALYTICS_ENABLED="false",
            DO_NOT_TRACK="1",
        )
        try:
            for name in sys.argv[1:] or BENCHMARKS:
                BENCHMARKS[name]()
        finally:
            timed([SQUADRON, "server", "stop", "--force"])


if __name__ == "__main__":
    main()
