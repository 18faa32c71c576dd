"""`python` steps, in real child processes."""

import sys

import pytest

CODE = """
import asyncio, dataclasses, datetime, os, sys, time

with open("imports", "a") as file:
    file.write("x\\n")

@dataclasses.dataclass
class Point:
    x: int
    day: datetime.date

def echo(**given):
    print("not the result")
    return given

def points():
    return {"all": (Point(1, datetime.date(2026, 1, 2)),)}

def model():
    import pydantic
    return pydantic.create_model("Reply", score=(int, 7))()

async def later(n):
    await asyncio.sleep(0)
    return 10 // n

def nothing():
    pass

def a_set():
    return {1}

def nan():
    return float("nan")

def leave():
    sys.exit(0)

def hang():
    time.sleep(600)

def flaky():
    if not os.path.exists("tried"):
        open("tried", "w").close()
        raise OSError("busy")
    return "second"

def where():
    print(os.environ["TOKEN"])
    return [os.path.basename(os.getcwd()), os.environ["OWN"], os.environ["TOKEN"]]
"""
TASKS = """
from prefect import get_run_logger, task

@task(retries=2)
async def double(n):
    get_run_logger().info("doubling")
    return n * 2
"""
FILES = {"kit/__init__.py": "", "kit/tools.py": CODE, "src/tasks.py": TASKS}


@pytest.fixture
def calling(offline):
    def start(call, args="{}", more="", head=""):
        step = f"{{id: f, python: {{call: '{call}', args: {args}}}, {more}}}"
        return offline(f"name: main\n{head}\nsteps: [{step}]", files=FILES)

    return start


@pytest.mark.parametrize(
    ("name", "args", "output"),
    [
        ("points", "{}", {"all": [{"x": 1, "day": "2026-01-02"}]}),
        ("model", "{}", {"score": 7}),
        ("later", "{n: 5}", 2),
        ("nothing", "{}", None),
    ],
)
def test_results(calling, name, args, output):
    assert calling(f"kit.tools:{name}", args).json["output"] == output


def test_arguments_keep_their_types_and_a_replay_imports_nothing(calling, tmp_path):
    head = "args: {n: {default: 3}, left: {type: string}}"
    args = """{n: $args.n, text: "${args.n}; $(x) é", none: null, deep: [{a: $args.n}], out: $args.left}"""
    run = calling("kit.tools:echo", args, head=head).resume()
    assert run.output == {"n": 3, "text": "3; $(x) é", "none": None, "deep": [{"a": 3}]}
    assert run.outcome.steps["f"].stdout == "not the result"
    assert run.lines("imports") == ["x"] and "kit" not in sys.modules
    assert not [*tmp_path.rglob("__pycache__")]


def test_a_prefect_task_under_src(calling):
    run = calling("tasks:double", "{n: 4}")
    assert run.output == 8 and "own retries" in run.notices[0]


def test_an_exception_shows_its_traceback_from_the_projects_code(calling):
    headline, _, place, line, *_ = (
        calling("kit.tools:later", "{n: 0}").json["error"].split("\n")
    )
    assert headline.startswith("kit.tools:later raised ZeroDivisionError: ")
    assert "kit/tools.py" in place and line.strip() == "return 10 // n"


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("kit.tools:a_set", "pydantic model: it has a value of the type set"),
        ("kit.tools:nan", "must return JSON"),
        ("kit.tools:leave", "ended its process (exit 0) without returning"),
        ("elsewhere.tools:f", 'there is no module "elsewhere" in'),
        ("json:nothing", 'has no "nothing"'),
        ("json:dumps", "missing 1 required positional argument"),
    ],
)
def test_failures_name_their_cause(calling, call, error):
    assert error in calling(call).json["error"]


def test_timeout_and_retry(calling):
    assert "(timeout)" in calling("kit.tools:hang", more="timeout: 0.5s").json["error"]
    retry = "retry: {max: 2, delayMs: 0, retryOn: [busy]}"
    assert calling("kit.tools:flaky", more=retry).output == "second"


def test_cwd_env_and_secrets(calling, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-value")
    more = "cwd: src, env: {OWN: mine}"
    run = calling("kit.tools:where", more=more, head="secrets: [TOKEN]")
    assert run.output[:2] == ["src", "mine"]
    assert "s3cret" not in str(run.journal().records)


def test_the_projects_module_wins_over_one_of_the_standard_library(offline):
    text = "name: main\nsteps: [{id: f, python: 'token:make'}]"
    assert offline(text, files={"token.py": "def make(): return 7"}).output == 7
