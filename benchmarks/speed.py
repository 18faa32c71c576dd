"""Print how long the product takes, as ratios to what it cannot be faster than.

Usage: python benchmarks/speed.py [NAME...]

`side_by_side.py` runs the same benchmarks on two source trees.
"""

import asyncio
import compileall
import json
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil
from lsprotocol import types
from pygls.lsp.client import LanguageClient

import squadron_gen
from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle.git.snapshots import snapshot
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.server.files import ServerFiles

SQUADRON = str(Path(sys.executable).with_name("squadron"))
HERE = Path(__file__).resolve().parent
# `side_by_side.py` sets this to the source tree that the process measures.
TREE_VARIABLE = "SQUADRON_BENCHMARK_TREE"
IS_SIDE = TREE_VARIABLE in os.environ
TREE = Path(os.environ.get(TREE_VARIABLE, HERE.parent))
# Seconds for the server to store a run's events, which would slow the next command.
# `side_by_side.py` does its own waiting.
SETTLING = 0 if IS_SIDE else 10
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
STEPS_IN_BLOCK = 8

PEER_PIPELINE = """\
name: peer
description: Design a slice, then revise it until a judge passes it
params: {slice: required, model: sonnet}
steps:
  - design: {phase: 4, model: "{model}", review: slice, checkpoint: on-fail}
  - loop:
      max: 3
      until: review.pass
      steps:
        - dispatch: {prompt: Mend what the review found., model: "{model}"}
        - review: {template: judge.slice-vs-arch, model: opus}
  - devlog: auto
"""


def pipeline(copies: int) -> str:
    steps = "".join(BLOCK.replace("N", str(number)) for number in range(copies))
    return f"name: sample\nargs:\n  image: {{required: true}}\nsteps:\n{steps}"


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    stdout: str


def sized(size: int) -> int:
    return size // 10 if IS_SIDE else size


LARGE, USUAL = sized(5000), sized(500)


def repeats(times: int) -> int:
    return max(times // 5, 1) if IS_SIDE else times


def baseline(command: Command) -> Command:
    """A command that is not ours, and so says nothing about a source tree."""
    return ["true"] if IS_SIDE else command


def tell(*message: object) -> None:
    """Say something to `side_by_side.py`."""
    print(json.dumps(message), flush=True)


def measure(command: Command, code: int = 0) -> Measured:
    if IS_SIDE:
        tell("waiting")
        input()
    return measure_now(command, code)


def measure_now(command: Command, code: int = 0) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode != code:
            sys.exit(f"{command} exited {process.returncode}:\n{err.read()}")
        return Measured(seconds, usage.ru_maxrss / 1024, out.read())


def medians(*commands: Command, times: int, rest: float = 0) -> list[float]:
    """The commands take turns, so that all meet the same load."""

    def seconds(command: Command) -> float:
        time.sleep(rest)
        return measure(command).seconds

    rounds = [[seconds(each) for each in commands] for _ in range(repeats(times))]
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def show(label: str, ours: float, base: float, unit: str = "s") -> None:
    if IS_SIDE:
        tell("figure", label.partition(" / ")[0], ours, unit)
    else:
        ratio = f"{ours:.3f} {unit} / {base:.3f} {unit} = {ours / base:.2f}"
        print(f"{label}: {ratio}", flush=True)


def show_alone(label: str, value: float, unit: str) -> None:
    if IS_SIDE:
        tell("figure", label, value, unit)
    else:
        print(f"{label}: {value:.2f} {unit}", flush=True)


def importable_copy(tree: Path, folder: Path) -> Path:
    """For PYTHONPATH. The tree itself would get the installed templates and schemas."""
    package = shutil.copytree(tree / "squadron_gen", folder / "squadron_gen")
    for name in "schemas", "skills", "templates":
        shutil.copytree(tree / name, package / name)
    compileall.compile_dir(folder, quiet=2, force=True, workers=0)
    return folder


def python(code: str) -> Command:
    return [sys.executable, "-c", code]


def saved(name: str, steps: list[object]) -> str:
    Path(f"{name}.json").write_text(json.dumps({"name": name, "steps": steps}))
    return f"{name}.json"


def echoes(count: int) -> list[object]:
    return [{"id": f"s{n}", "run": f"echo {n}"} for n in range(count)]


def compiling() -> None:
    Path("sample.yaml").write_text(pipeline(5))
    for command, libraries in ("compile", "jinja2, black, "), ("validate", ""):
        imports = baseline(python(f"import {libraries}yaml, jsonschema"))
        times = medians([SQUADRON, command, "sample.yaml"], imports, times=25)
        show(f"{command} 200 lines / importing its libraries", *times)


def editing() -> None:
    file = Path("sample.yaml").absolute()
    file.write_text(pipeline(5))
    show("lsp, an edit of 200 lines / validate", *asyncio.run(edit_times(file)))


async def edit_times(file: Path) -> list[float]:
    """From sending an edit to having its diagnostics; and `validate`, in turns."""
    client, uri = LanguageClient("benchmark", "1"), file.as_uri()
    answers: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def received(params: types.PublishDiagnosticsParams) -> None:
        answers.put_nowait(params)

    await client.start_io(SQUADRON, "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    opened = types.TextDocumentItem(uri, "yaml", 0, file.read_text())
    client.text_document_did_open(types.DidOpenTextDocumentParams(opened))
    await answers.get()
    rounds = []
    for version in range(1, repeats(50) + 1):
        # Every other edit makes a mistake, and the next one mends it.
        name = "$aprove-3" if version % 2 else "$approve-3"
        text = f"{opened.text.replace('$approve-3', name)}# {version}\n"
        edit = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(version=version, uri=uri),
            [types.TextDocumentContentChangeWholeDocument(text)],
        )
        began = time.perf_counter()
        client.text_document_did_change(edit)
        answer = await answers.get()
        seconds = time.perf_counter() - began
        errors = [d for d in answer.diagnostics if "aprove" in d.message]
        assert (answer.version, len(errors)) == (version, version % 2)
        rounds.append((seconds, measure([SQUADRON, "validate", file.name]).seconds))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def beside_the_peer() -> None:
    """Needs SQUADRON_PEER: the `sq` of PyPI's squadron-ai, in an environment of its own."""
    if not (peer := os.environ.get("SQUADRON_PEER")):
        print("peer: left out, since SQUADRON_PEER is not set")
        return
    Path("peer.yaml").write_text(PEER_PIPELINE)
    theirs = ["env", f"HOME={os.getcwd()}", peer, "run", "peer.yaml", "--validate"]
    ours = [[SQUADRON, command, "peer.yaml"] for command in ("validate", "compile")]
    validating, writing, base = medians(*ours, theirs, times=5)
    show("validate / sq run --validate", validating, base)
    show("compile / sq run --validate", writing, base)


def scaling() -> None:
    files = [f"many-{number}.yaml" for number in range(sized(100))]
    for number, file in enumerate(files):
        Path(file).write_text(pipeline(1).replace("podman", f"tool{number}"))
    measure([SQUADRON, "compile", *files])
    every = [SQUADRON, "compile", "--check", *files]
    one = [SQUADRON, "compile", files[0]]
    show(
        f"compile --check of {len(files)} / one compile", *medians(every, one, times=3)
    )
    sizes = []
    for steps in LARGE, USUAL:
        Path("large.yaml").write_text(pipeline(steps // STEPS_IN_BLOCK))
        sizes.append(measure([SQUADRON, "compile", "--stdout", "large.yaml"]))
    show(f"{LARGE:,} steps / {USUAL}, time", *(each.seconds for each in sizes))
    show(
        f"{LARGE:,} steps / {USUAL}, memory",
        sizes[0].megabytes,
        sizes[1].megabytes,
        "MB",
    )


def checked(n: int) -> dict[str, object]:
    return {"review": {"name": f"r{n}", "template": "code", "checkpoint": "on-fail"}}


# For a size, steps of which each could tempt the compiler to look at all the others.
SHAPES: dict[str, Callable[[range], list[object]]] = {
    "placeholders": lambda ns: [{"id": "a", "run": "echo ${env.A}; " * 4 * len(ns)}],
    "mistakes": lambda ns: [{"id": f"s{n}", "run": f"echo ${{t{n}.json}}"} for n in ns],
    "restarts": lambda ns: [
        {"id": f"s{n}", "run": "a", "restart": f"s{n}"} for n in ns
    ],
    "dispatches": lambda ns: [
        {"loop": {"max": 1, "steps": [{"dispatch": {}} for _ in ns]}}
    ],
    "checkpoints": lambda ns: [
        {"loop": {"max": 1, "steps": [checked(n)]}} for n in ns[::2]
    ],
}


def shaping() -> None:
    for name, steps in SHAPES.items():
        times = []
        for size in LARGE, USUAL:
            command = [SQUADRON, "compile", "--stdout", saved(name, steps(range(size)))]
            times.append(measure(command, code=int(name == "mistakes")).seconds)
        show(f"{LARGE:,} {name} / {USUAL}", *times)


def start_server() -> None:
    """A side of a comparison has started its own already."""
    if not IS_SIDE:
        measure([SQUADRON, "runs"])


def on_server(script: str, *args: str) -> Command:
    """A Python program beside this one, given the private server."""
    start_server()
    server = json.loads(measure([SQUADRON, "server", "status", "--json"]).stdout)
    settings = [
        f"PREFECT_API_URL={server['url']}/api",
        f"PREFECT_API_AUTH_STRING={Path(server['passwordFile']).read_text()}",
    ]
    return ["env", *settings, sys.executable, str(TREE / "benchmarks" / script), *args]


def by_hand(count: int, *, writes: bool) -> Command:
    """A flow as a person would write it."""
    if IS_SIDE:
        return ["true"]
    return on_server("by_hand.py", str(count), str(int(writes)))


def running() -> None:
    one = [SQUADRON, "run", saved("one", echoes(1))]
    naps = {f"b{n}": [{"id": f"s{n}", "run": "sleep 2"}] for n in range(8)}
    wide = [
        SQUADRON,
        "run",
        saved("wide", [{"id": "all", "parallel": {"branches": naps}}]),
    ]
    alone, base, together = medians(one, by_hand(1, writes=False), wide, times=5)
    show("a one-step run / a hand-written flow", alone, base)
    show_alone("what eight parallel `sleep 2` branches add", together - alone, "s")
    many = [SQUADRON, "run", saved("many", echoes(101))]
    ours, theirs = medians(many, by_hand(101, writes=True), times=9, rest=SETTLING)
    show(
        "a step / a hand-written task and a write",
        (ours - alone) / 100,
        (theirs - base) / 100,
    )


def starting() -> None:
    one = [SQUADRON, "run", saved("one", echoes(1))]
    sides = one, python("from prefect import flow, task")
    measure(one)
    time.sleep(SETTLING)
    rounds = [[measure(each).seconds for each in sides] for _ in range(7)]
    show("a one-step run / importing Prefect", *map(min, zip(*rounds, strict=True)))


def comparing() -> None:
    measure(["git", "init", "--quiet", "compared"])
    os.chdir("compared")
    sizes = []
    for steps in LARGE, USUAL:
        Path("large.yaml").write_text(text := pipeline(steps // STEPS_IN_BLOCK))
        commit_all()
        Path("large.yaml").write_text(text.replace("--tag", "-t", 1))
        sizes.append(measure([SQUADRON, "diff", "large.yaml"]))
    os.chdir("..")
    show(f"diff of {LARGE:,} steps / {USUAL}, time", *(each.seconds for each in sizes))
    show("the same, memory", sizes[0].megabytes, sizes[1].megabytes, "MB")


def waiting() -> None:
    start_server()
    gate = {"id": "ask", "gate": {"prompt": "Item ${item}?", "onReject": "fail"}}
    times = []
    for count in sized(100), sized(1000):
        loop = {"over": count, "maxConcurrent": 8, "steps": [gate]}
        file = saved("gates", [{"id": "each", "loop": loop}])
        times.append(measure([SQUADRON, "run", file], code=2).seconds)
    show(f"{count:,} waiting gates / {count // 10}", *reversed(times))


def answering() -> None:
    """From typing a yes in a second shell to the start of the step behind the gate."""
    if IS_SIDE:
        return  # An earlier release asks only once the other branch has ended.
    start_server()
    asks = [{"id": "ask", "gate": "Go?"}, {"id": "next", "run": "touch answered"}]
    works = [{"id": "work", "run": "until test -e answered; do sleep 0.2; done"}]
    both = {"id": "both", "parallel": {"branches": {"asks": asks, "works": works}}}
    file, mark = saved("beside", [both]), Path("answered")

    def seconds_to_next_step() -> float:
        mark.unlink(missing_ok=True)
        with subprocess.Popen(
            [SQUADRON, "run", file],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            assert run.stderr
            yes = next(line for line in run.stderr if "--approve yes" in line)
            began = time.time()
            measure_now([SQUADRON, *yes.split()[1:]])
            run.stderr.read()
        return mark.stat().st_mtime - began

    rounds = [
        (seconds_to_next_step(), measure([SQUADRON, "runs", "-n1"]).seconds)
        for _ in range(repeats(5))
    ]
    ours, listing = (statistics.median(side) for side in zip(*rounds, strict=True))
    show("a yes to the next step, beside a working branch / runs", ours, listing)


def printing() -> None:
    commands = "head -c 45000000 /dev/urandom", "yes a line of text | head -c 49000000"
    files = (saved("loud", [{"id": "print", "run": each}]) for each in commands)
    # Were the envelope read, the next child would begin with this process's memory.
    unread = 'exec "$0" run "$1" >/dev/null 2>&1'
    peaks = [measure(["sh", "-c", unread, SQUADRON, file]).megabytes for file in files]
    show("45 MB of binary output / 49 MB of text, memory", *peaks, "MB")


def looping() -> None:
    loop = {
        "over": sized(1000),
        "maxConcurrent": 8,
        "steps": [{"id": "a", "run": "echo ${item}"}],
    }
    done = measure([SQUADRON, "run", saved("loop", [{"id": "each", "loop": loop}])])
    show_alone(f"the peak of a {sized(1000):,}-item loop", done.megabytes, "MB")


def replaying() -> None:
    gate = {"id": "gate", "gate": {"prompt": "Go?", "onReject": "fail"}}
    start_server()
    times = []
    for name, steps in ("long", [*echoes(sized(1000)), gate]), ("empty", [gate]):
        first = measure([SQUADRON, "run", saved(name, steps)], code=2)
        resume = [SQUADRON, "resume", json.loads(first.stdout)["runId"]]
        time.sleep(SETTLING)
        again = statistics.median(
            measure(resume, code=2).seconds for _ in range(repeats(3))
        )
        if IS_SIDE:
            # At this size, the difference from an empty run is less than the noise.
            show_alone(f"a resume that replays {sized(1000)} steps", again, "s")
            return
        times.append((again, first.seconds))
    show(
        "replaying 1,000 steps / running them",
        *(a - b for a, b in zip(*times, strict=True)),
    )


def reading_logs() -> None:
    calls = sized(2000)
    short, long = (
        json.loads(measure([SQUADRON, "run", saved("one", echoes(1))]).stdout)["runId"]
        for _ in range(2)
    )
    measure(on_server("long_transcript.py", long, str(calls)))
    logs = [SQUADRON, "logs", long]
    assert measure(logs).stdout.count("  call read_file\n") == calls
    shows = ([SQUADRON, "runs", "show", run] for run in (long, short))
    text, as_json, base, without = medians(logs, [*logs, "--json"], *shows, times=7)
    show(f"logs of {calls:,} calls / runs show", text, base)
    show("the same with --json", as_json, base)
    show("runs show with that transcript / without", base, without)


def summing_costs() -> None:
    one = json.loads(measure([SQUADRON, "run", saved("one", echoes(1))]).stdout)
    measure(on_server("many_runs.py", one["runId"], str(count := sized(2000))))
    time.sleep(SETTLING)
    costs = [SQUADRON, "costs", "--by", "step", "--json"]
    assert json.loads(measure(costs).stdout)["runs"] > count
    show(
        f"costs of {count:,} runs / runs", *medians(costs, [SQUADRON, "runs"], times=5)
    )


class Effort(NamedTuple):
    seconds: float
    # Of the command and of its server together.
    cpu: float
    requests: float


def among_many_runs() -> None:
    """Two servers, so that the sizes can take turns."""
    if IS_SIDE:
        return
    measure(["git", "init", "--quiet", "many"])
    folders = [Path(f"state-{count}").absolute() for count in (LARGE, USUAL)]
    with chdir("many"), ExitStack() as stack:
        commit = "git -c user.name=a -c user.email=a@example.com commit -m Next"
        steps: list[object] = [
            {"id": "edit", "run": "echo $SQUADRON_STATE_DIR $RANDOM > made"},
            {"id": "test", "run": "test -s made", "check": True},
            {"id": "commit", "run": f"git add made && {commit}"},
        ]
        file, sides = saved("one", steps), []
        commit_all()
        for folder, count in zip(folders, (LARGE, USUAL), strict=True):
            with mock.patch.dict(os.environ, SQUADRON_STATE_DIR=str(folder)):
                where = ["env", f"SQUADRON_STATE_DIR={folder}"]
                stack.callback(measure, [*where, SQUADRON, "server", "stop", "--force"])
                sides.append(commands_among(count, file, where))
        for name in sides[0][1]:
            rounds = [[effort(p, each[name]) for p, each in sides] for _ in range(3)]
            many, few = (
                Effort(*map(min, zip(*side, strict=True)))
                for side in zip(*rounds, strict=True)
            )
            show(f"{name} among {LARGE:,} runs / {USUAL}", many.seconds, few.seconds)
            show("the same, CPU time", many.cpu, few.cpu)
            print(f"the same, requests: {many.requests} / {few.requests}", flush=True)


def commands_among(
    count: int, file: str, where: Command
) -> tuple[psutil.Process, dict[str, Command]]:
    """A server with that many runs, and the commands to time on it."""
    run = json.loads(measure([SQUADRON, "run", file]).stdout)["runId"]
    commit = measure(["git", "rev-parse", "HEAD"]).stdout.strip()
    deployment = measure(on_server("many_runs.py", run, str(count), "capped")).stdout
    counted = [*where, sys.executable, str(HERE / "counted.py")]
    assert json.loads(measure([SQUADRON, "costs", "--json"]).stdout)["runs"] > count
    forget = f'rm -r {shlex.quote(str(state_dir() / "costs"))} && exec "$@"'
    server = ServerFiles().running()
    assert server
    return server.process, {
        "runs": [*counted, "runs"],
        "a machine's first costs": ["sh", "-c", forget, "sh", *counted, "costs"],
        "costs": [*counted, "costs"],
        "audit": [*counted, "audit", commit],
        "a check of a cap": on_server("counted.py", "--cap", deployment.strip()),
    }


def effort(server: psutil.Process, command: Command) -> Effort:
    """The command is `counted.py`, which reports its own part."""
    before = sum(server.cpu_times()[:2])
    seconds, cpu, requests = json.loads(measure(command).stdout.splitlines()[-1])
    return Effort(seconds, cpu + sum(server.cpu_times()[:2]) - before, requests)


def snapshots() -> None:
    """Timed in this process, as a run takes them."""
    with chdir(tempfile.mkdtemp(dir=".")):
        files = [Path(f"d{n // 2500}/d{n // 50}/f{n}.py") for n in range(sized(50_000))]
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"name = '{file}'\n")
        # Git reads again each file that is no older than its index.
        time.sleep(2)
        measure(["git", "init", "--quiet"])
        measure(["git", "config", "gc.auto", "0"])
        commit_all()
        workspace, trees, rounds = Workspace(Path.cwd(), os.environ), set(), []
        for number in range(15):
            for file in files[:: sized(5000)]:
                file.write_text(f"name = '{file}'\nround = {number}\n")
            ours = clocked(lambda: trees.add(snapshot(workspace)))
            rounds.append((*ours, *clocked(lambda: measure(["git", "status"]))))
        assert len(trees) == len(rounds)
    seconds, cpu, base, base_cpu = map(statistics.median, zip(*rounds, strict=True))
    show(f"a snapshot of {len(files):,} files, ten changed / git status", seconds, base)
    show("the same, CPU time", cpu, base_cpu)


def clocked(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds that pass, and those of CPU time here and in child processes."""

    def cpu() -> float:
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in both)

    began, used = time.perf_counter(), cpu()
    work()
    return time.perf_counter() - began, cpu() - used


def counting_requests() -> None:
    if not IS_SIDE:
        script = str(HERE / "cloud_requests.py")
        print(measure([sys.executable, script]).stdout, end="", flush=True)


def beside_a_release() -> None:
    """Needs SQUADRON_EARLIER: a checkout of the release to compare with."""
    if not (earlier := os.environ.get("SQUADRON_EARLIER")):
        print("release: left out, since SQUADRON_EARLIER is not set")
        return
    with chdir(tempfile.mkdtemp(dir=".")):
        measure(["git", "init", "--quiet"])
        files = saved("many", echoes(101)), saved("one", echoes(1))
        commit_all()
        trees = HERE.parent, Path(earlier)
        copies = [
            importable_copy(t, Path(tempfile.mkdtemp(dir="..")).resolve())
            for t in trees
        ]
        commands = [
            [
                "env",
                f"PYTHONPATH={code}",
                sys.executable,
                "-m",
                "squadron_gen",
                "run",
                file,
            ]
            for code in copies
            for file in files
        ]
        measure(commands[1])
        rounds = [
            [part for each in commands for part in clocked(partial(measure, each))]
            for _ in range(7)
        ]
    found = [statistics.median(side) for side in zip(*rounds, strict=True)]
    for label, (many, one, old_many, old_one) in (
        ("a plain step / the same in an earlier release", found[::2]),
        ("the same, CPU time", found[1::2]),
    ):
        show(label, (many - one) * 10, (old_many - old_one) * 10, "ms")


USE_A_TOOL = """\
import sys
from pathlib import Path
from squadron_gen.agents import Request
from squadron_gen.agents.tools.built_in import ToolFolder, use_tool
request = Request(prompt="", cwd=Path.cwd(), env={}, timeout=60)
assert not use_tool(*sys.argv[1:], ToolFolder(request, lambda: 60)).failed
"""


def reading_large_files() -> None:
    with chdir(tempfile.mkdtemp(dir=".")):
        measure(["sh", "-c", "yes | tr -d '\\n' | head -c 300000000 > line"])
        measure(["sh", "-c", "yes an error | head -c 40000000 > log"])
        for label, tool, arguments in (
            ("reading a line of 300 MB", "read", {"path": "line"}),
            (
                "searching 40 MB of matches",
                "search",
                {"path": "log", "pattern": "error"},
            ),
        ):
            done = measure([*python(USE_A_TOOL), tool, json.dumps(arguments)])
            show_alone(f"the peak of {label}", done.megabytes, "MB")


POLICY = """\
rules:
  - name: shipping is approved
    steps: {run: ship --to}
    require: {approval: true, after: {run: podman build}}
"""
# Runs a command, keeps its time under a label, and returns its stdout.
Timer = Callable[..., str]


def growth(prepare: Callable[[int, Timer], None], usual: int) -> None:
    """Each command's time at ten times the usual size, to the usual."""
    found: dict[str, list[float]] = {}

    def timed(label: str, *words: str, code: int = 0) -> str:
        done = measure([SQUADRON, *(words or label.split())], code)
        found.setdefault(label, []).append(done.seconds)
        return done.stdout

    for size in [usual] if IS_SIDE else [usual, usual * 10]:
        with chdir(tempfile.mkdtemp(dir=".")):
            measure(["git", "init", "--quiet"])
            prepare(size, timed)
    for label, times in found.items():
        show(label, times[-1], times[0])


def commit_all() -> None:
    measure(["git", "add", "."])
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    measure(["git", *author, "commit", "--message=Next"])


def of_one_file(steps: int, timed: Timer) -> None:
    copies = steps // STEPS_IN_BLOCK
    text = pipeline(copies).replace("{required: true}", "{default: app}")
    Path("a.yaml").write_text(text.replace("agent: claude-code", "model: sonnet"))
    reply = {"output": {"risk": 1, "hosts": ["one", "two"]}}
    mocks = {"spawn": {f"audit-{n}": reply for n in range(copies)}}
    gates = {f"approve-{n}": True for n in range(copies)}
    done = {"name": "ships", "mocks": mocks, "gates": gates}
    tests = [done | {"assert": {"status": "completed"}}]
    Path("a.test.yaml").write_text(json.dumps({"pipeline": "a.yaml", "tests": tests}))
    for words in "validate", "viz", "run --dry-run", "run --explain", "run --validate":
        timed(f"{words} a.yaml")
    timed("doctor a.yaml", code=1)
    timed("test a.test.yaml")
    timed("run --prompt-only", "run", "--prompt-only", saved("b", echoes(steps)))
    timed("compile a.yaml")
    commit_all()
    timed("deploy --dry-run --pool p --directory /app a.yaml")
    Path("squadron-policy.yaml").write_text(POLICY)
    timed("validate, with a policy", "validate", "a.yaml")


def of_many_files(count: int, timed: Timer) -> None:
    (folder := Path("project-documents/user/pipelines")).mkdir(parents=True)
    Path(".squadron.toml").write_text(f'pipelines = "{folder}"')
    tests = [{"name": "ends", "assert": {"status": "completed"}}]
    for n in range(count):
        text = json.dumps({"name": f"p{n}", "steps": echoes(10)})
        (folder / f"p{n}.yaml").write_text(text)
        case = {"pipeline": f"{folder}/p{n}.yaml", "tests": tests}
        Path(f"p{n}.test.yaml").write_text(json.dumps(case))
    for words in "pipelines", "validate", "test", "compile":
        timed(words)
    commit_all()
    timed("deploy --dry-run --pool p --directory /app")
    for file in folder.iterdir():
        file.write_text(file.read_text().replace("echo 1", "echo one"))
    timed("diff")


def of_one_run(steps: int, timed: Timer) -> None:
    gate = {"id": "ask", "gate": {"prompt": "Go?", "onReject": "fail"}}
    file = saved(f"long-{steps}", [*echoes(steps), gate, {"id": "last", "run": "true"}])
    commit_all()
    run = json.loads(timed("run", "run", file, code=2))["runId"]
    time.sleep(SETTLING)
    timed("resume", "resume", run, "--approve", "yes")
    for words in "runs show", "logs", "viz --run", "test a.test.yaml --from-run":
        timed(words, *words.split(), run)
    Path(file).write_text(Path(file).read_text().replace("true", "echo done"))
    timed("diff --runs", "diff", file, "--runs", "1")
    fork = timed("runs fork", "runs", "fork", run, "--from", "ask", code=2)
    timed("runs cancel", "runs", "cancel", json.loads(fork)["runId"])


def growing_runs() -> None:
    start_server()
    growth(of_one_run, 100)


BENCHMARKS: dict[str, Callable[[], None]] = {
    "compile": compiling,
    "lsp": editing,
    "peer": beside_the_peer,
    "scale": scaling,
    "shapes": shaping,
    "run": running,
    "start": starting,
    "diff": comparing,
    "gates": waiting,
    "answer": answering,
    "output": printing,
    "loop": looping,
    "replay": replaying,
    "logs": reading_logs,
    "costs": summing_costs,
    "many": among_many_runs,
    "requests": counting_requests,
    "snapshot": snapshots,
    "release": beside_a_release,
    "tools": reading_large_files,
    "steps": lambda: growth(of_one_file, 500),
    "files": lambda: growth(of_many_files, 20),
    "stored": growing_runs,
}


# Those that start runs on the private server.
ON_SERVER = {"run", "gates", "output", "loop", "replay", "logs", "costs", "stored"}


def serve_as_side() -> None:
    """Run each benchmark that `side_by_side.py` names on stdin."""
    assert Path(squadron_gen.__file__).is_relative_to(os.environ["PYTHONPATH"])
    if input() == "server":
        measure_now([SQUADRON, "runs"])
    tell("done")
    while name := sys.stdin.readline().strip():
        try:
            with chdir(tempfile.mkdtemp(dir=".")):
                BENCHMARKS[name]()
        except EOFError:
            return  # The time is up.
        except (SystemExit, AssertionError):
            traceback.print_exc()
            tell("failed")
        tell("done")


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
            if IS_SIDE:
                serve_as_side()
            else:
                for name in sys.argv[1:] or BENCHMARKS:
                    BENCHMARKS[name]()
        finally:
            measure_now([SQUADRON, "server", "stop", "--force"])


if __name__ == "__main__":
    main()
