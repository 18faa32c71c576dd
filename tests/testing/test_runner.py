"""`squadron test`, its Python face and its pytest plugin."""

import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.testing import run_mocked
from tests.support.suites import DEPLOY, suite

MOCKS = "mocks: {run: {build: {output: {id: 1, ok: true}}}}"


@pytest.mark.parametrize(
    "holds, fails",
    [
        ("status: completed", "status: failed"),
        ("output: {sandbox: true, command: scale 2}", "output: {command: scale 2}"),
        ("steps: {deploy: completed}", "steps: {deploy: skipped}"),
        *(
            (f"steps: {{{step}: {holds}}}", f"steps: {{{step}: {fails}}}")
            for step, holds, fails in [
                ("build", "{output: {ok: true, id: 1.0}}", "{output: {ok: 1, id: 1}}"),
                (
                    "build",
                    """{outputContains: '"id":1'}""",
                    "{outputContains: 'id: 1'}",
                ),
                (
                    "build",
                    "{outputPath: id, equals: 1}",
                    "{outputPath: id, equals: '1'}",
                ),
                (
                    "build",
                    "{outputPath: x, equals: null}",
                    "{outputPath: id, equals: null}",
                ),
                ("build", "{commandContains: 'a:1.10'}", "{commandContains: 'a:1.2'}"),
                ("build", "[completed, {runs: 1}]", "[completed, {runs: 2}]"),
                (
                    "build",
                    "{round: 1, status: completed}",
                    "{round: 2, status: completed}",
                ),
                ("deploy", "{command: scale 2}", "{command: scale}"),
                ("deploy", "{command: scale 2}", "{prompt: scale 2}"),
                ("review", "{prompt: Look at 1}", "{status: completed, prompt: Look}"),
                ("review", "{output: {mocked: true}}", "{output: null}"),
                ("approve", "{promptContains: Deploy a}", "{errorContains: Deploy}"),
            ]
        ),
    ],
)
def test_each_assertion_can_pass_and_fail(here, holds, fails):
    given = f"args: {{image: a, tag: 1.10}}, {MOCKS}"
    suite(here, *(f"{given}, assert: {{{each}}}" for each in (holds, fails)))
    report = here.sq("test", code=1).stderr
    assert "✓ t0" in report and "✗ t1" in report
    assert report.endswith("1 suite(s), 2 test(s)\n1 failed, 1 passed\n")


def test_a_failure_shows_expected_beside_actual_and_reaches_junit(here):
    suite(here, 'args: {image: "\\x01<a>"}, assert: {steps: {build: failed}}')
    report = here.sq("test", "--junit", "out/r.xml", code=1).stderr
    shown = 'step "build": status (main.test.yaml:3)\n  expected: failed\n  actual:   completed'
    assert shown in report.replace("\n      ", "\n")
    root = ElementTree.parse(here / "out/r.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("1", "1")
    assert root.find("testsuite/testcase/failure").text.startswith(shown)


def test_a_sandbox_executes_nothing_writes_nothing_and_never_waits(here):
    failing = "mocks: {run: {build: {exitCode: 3, stderr: full}}}"
    checks = (
        "steps: {build: {runs: 3}, deploy: {runs: 0}}, errorContains: '(exit 3): full'"
    )
    suite(here, "assert: {status: completed}", f"{failing}, assert: {{{checks}}}")
    before, began = here.files(), time.monotonic()
    report = here.sq("test").stderr
    assert time.monotonic() - began < 60
    assert here.files() == before
    assert '"image" is required, so this test uses "example-image"' in report


def test_integration_runs_commands_but_no_agent(here):
    here.write("""
        name: real
        agent: claude-code
        env: {A: pipeline, B: "${env.C}"}
        secrets: {TOKEN: a-block}
        steps:
          - {id: ask, spawn: hello}
          - {id: say, run: 'echo $A $B $TOKEN | tee log'}
    """)
    env = {"A": "test", "C": "c", "TOKEN": "hunter2"}
    run = run_mocked("main.yaml", mode="integration", env=env)
    assert (here / "log").read_text() == "test c hunter2\n"
    assert (run.output, run.steps["ask"]["output"]) == ("test c ***", {"mocked": True})


@pytest.mark.parametrize(
    "answer, status, output",
    [
        (True, "completed", {"approved": True, "input": {"replicas": 2}}),
        (False, "skipped", {"approved": False}),
        (
            {"approved": True, "approvedBy": "lead", "input": {"replicas": "5"}},
            "completed",
            {"approved": True, "approvedBy": "lead", "input": {"replicas": 5}},
        ),
        (
            {"approved": True, "approvedBy": "intern"},
            "skipped",
            {
                "approved": False,
                "reason": '"intern" may not approve "approve"; it takes one of: lead',
            },
        ),
        (
            {"approved": True, "approvedBy": "lead", "input": {"replicas": "x"}},
            "skipped",
            {
                "approved": False,
                "validationErrors": ['"replicas" must be a number, not "x"'],
            },
        ),
    ],
)
def test_a_gates_answer_is_checked(here, answer, status, output):
    here.write(DEPLOY)
    run = run_mocked("main.yaml", args={"image": "a"}, gates={"approve": answer})
    assert run.steps["approve"] == {"status": status, "output": output}


def test_a_gate_can_be_left_waiting(here):
    here.write(DEPLOY)
    run = run_mocked("main.yaml", args={"image": "a"}, gates={"approve": "wait"})
    run.expect(status="halted", steps={"deploy": {"runs": 0}})
    with pytest.raises(AssertionError, match="it was not reached"):
        run.expect(steps={"deploy": "skipped"})
    with pytest.raises(UserError, match='no step is called "deplyo"'):
        run.given("deplyo")


def test_the_most_exact_key_wins_in_loops_and_sub_pipelines(here):
    here.write("name: kid\nsteps: [{id: say, run: inner}]", "kid.yaml")
    here.write("""
        name: keys
        steps:
          - id: all
            loop: {over: [a, b, c, d], steps: [{id: one, run: "do ${item}"}]}
          - {id: say, run: outer}
          - {id: kid, pipeline: kid.yaml}
    """)
    mocks = {
        "one": [{"output": 1}, {"output": 2}],
        "one_1": {"output": "turn"},
        "kid/say": {"output": "child"},
    }
    run = run_mocked("main.yaml", mocks={"run": mocks})
    assert run.steps["all"]["output"] == [1, "turn", 2, 2]
    assert run.given("one") == ["do a", "do b", "do c", "do d"]
    assert (run.given("say"), run.given("kid/say")) == (["outer"], ["inner"])
    run.expect(output="child", steps={"one_2": {"command": "do c", "runs": 1}})


@pytest.mark.parametrize(
    "test, message",
    [
        ("assert: {steps: {deplyo: skipped}}", 'did you mean "deploy"?'),
        ("assert: {steps: {build_0: {runs: 0}}}", 'no step is called "build_0"'),
        ("assert: {steps: {build: {outputContain: a}}}", 'unknown key "outputContain"'),
        ("assert: {steps: {build: {equals: 1}}}", '"outputPath" and "equals" go'),
        ("assert: {steps: {build: {status: }}}", '"status" is empty'),
        ("assert: {steps: {build: }}", "cannot be null"),
        ("assert: {status: }", '"status" is empty'),
        ("assert: {}", "must not be empty"),
        ("gates: {approve: no}, assert: {status: failed}", 'cannot be "no"'),
        ("mode: real, assert: {status: failed}", "choose from: sandbox"),
        ("mocks: {gate: {}}, assert: {status: failed}", 'unknown key "gate"'),
    ],
)
def test_a_mistake_fails_the_file_with_its_position(here, test, message):
    suite(here, test)
    report = here.sq("test", code=1).stderr
    assert message in report and "main.test.yaml:3:" in report
    assert report.endswith("1 failed, 0 passed\n")


def test_unreached_steps_are_listed(here):
    mocks = "gates: {approve: false}"
    suite(here, f"args: {{image: a}}, {mocks}, assert: {{status: completed}}")
    report = here.sq("test").stderr
    assert "Steps that no test reached:\n  main.yaml: deploy\n" in report


def test_discovery_leaves_out_other_peoples_files(here):
    for folder in "node_modules/x", ".cache", "env/lib":
        here.write("nonsense", f"{folder}/a.test.yaml")
    here.write("", "env/pyvenv.cfg")
    assert "no *.test.yaml file was found" in here.sq("test", code=1).stderr


def test_a_file_saved_on_windows_reads_the_same(here):
    suite(here, "args: {image: é}, assert: {steps: {approve: {prompt: 'Deploy é?'}}}")
    text = (here / "main.test.yaml").read_text().replace("\n", "\r\n")
    (here / "main.test.yaml").write_bytes(text.encode("utf-8-sig"))
    assert here.sq("test").stderr.endswith("\n1 passed\n")
    here.write(text.replace("pipeline: ", "pipeline:\xa0"), "main.test.yaml")
    assert (
        "no-break space follows the colon on line 1" in here.sq("test", code=1).stderr
    )


def test_pytest_collects_test_files_and_is_light_without_them(here):
    suite(here, "assert: {status: completed}", "assert: {status: failed}")
    here.write(
        "import sys\ndef test_light(): assert 'prefect' not in sys.modules",
        "other/test_light.py",
    )

    def pytest_says(path):
        command = [sys.executable, "-m", "pytest", "-q", path]
        return subprocess.run(
            command, capture_output=True, text=True, check=False
        ).stdout

    assert "1 passed" in pytest_says("other")
    report = pytest_says("main.test.yaml")
    assert "1 failed, 1 passed" in report and "expected: failed" in report
