"""A slip in a test neither runs a real command nor lets the test pass."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.testing import run_mocked
from tests.support.suites import suite

ASK = "{id: ok, gate: Go}"
PUSH = "{id: push, run: git -C . push -q origin HEAD}"
DEPLOY = "{id: deploy, run: touch deployed}"
REAL = "mode: integration, assert: {status: completed}"


def pipeline(*steps, top=""):
    return f"name: main\n{top}\nsteps: [{', '.join(steps)}]"


@pytest.fixture
def is_pushed(here, tmp_path_factory):
    remote = tmp_path_factory.mktemp("remote")
    here.write("", "README")
    here.commit()
    here.git("init", "-q", "--bare", remote)
    here.git("remote", "add", "origin", remote)
    return lambda: bool(here.git("ls-remote", "origin"))


@pytest.mark.parametrize("mode", ["integration", "sandbox"])
@pytest.mark.parametrize(
    "slip, said",
    [
        ("mocks: {run: {deplyo: {}}}", 'error: no step is called "deplyo"'),
        ("gates: {okk: false}", 'error: no step is called "okk"'),
        ("mocks: {spawn: {deploy: {}}}", 'error: "deploy" is a run step'),
        ("args: {dryrun: true}", 'error: nothing reads the argument "dryrun"'),
    ],
)
def test_a_misspelt_name_is_an_error_before_anything_runs(here, mode, slip, said):
    test = f"mode: {mode}, {slip}, assert: {{status: completed}}"
    suite(here, REAL, test, pipeline=pipeline(ASK, DEPLOY))
    assert said in here.sq("test", code=1).stderr
    assert not (here / "deployed").exists()


@pytest.mark.parametrize("mode, code", [("sandbox", 0), ("integration", 1)])
def test_a_sandbox_may_mock_a_kind_of_step_that_it_lacks(here, mode, code):
    test = f"mode: {mode}, mocks: {{spawn: {{judge: {{}}}}}}, assert: {{status: completed}}"
    suite(here, test, pipeline=pipeline(DEPLOY))
    assert 'no step is called "judge"' in here.sq("test", code=code).stderr


@pytest.mark.parametrize("name, code", [("deploy", 0), ("deplyo", 1)])
def test_mocks_are_checked_against_the_file_that_arguments_choose(here, name, code):
    here.write(pipeline(DEPLOY), "live.yaml")
    main = pipeline("{id: to, pipeline: '${args.to}.yaml'}", top="args: {to: live}")
    suite(here, f"mocks: {{run: {{{name}: {{}}}}}}, {REAL}", pipeline=main)
    here.sq("test", code=code)
    assert not (here / "deployed").exists()


@pytest.mark.parametrize(
    "steps",
    [
        [ASK, PUSH],
        [ASK, PUSH.replace("}", ", onError: continue}")],
        [ASK, "{id: push, run: 'git ${args.verb} origin HEAD'}"],
        [ASK, "{id: push, run: '${args.whole | raw}'}"],
        [f"{{id: all, parallel: {{branches: {{a: [{ASK}]}}}}}}", PUSH],
        [f"{{id: all, loop: {{over: [1], steps: [{ASK}, {PUSH}]}}}}"],
    ],
)
def test_an_unanswered_gate_lets_nothing_ship(here, is_pushed, steps):
    main = pipeline(*steps, top="args: {verb: push, whole: git push origin HEAD}")
    suite(here, REAL, REAL.replace("completed", "failed"), pipeline=main)
    said = here.sq("test", code=1).stderr
    assert 'push" ships, and nobody has answered' in said and "2 failed" in said
    assert "ships" in here.sq("run", "main.yaml", "--test", code=1).json["error"]
    with pytest.raises(UserError, match="nobody has answered"):
        run_mocked("main.yaml", mode="integration")
    assert not is_pushed()


@pytest.mark.parametrize(
    "steps, keys, pushes",
    [
        ([ASK, PUSH], "gates: {ok: true}", True),
        ([ASK, PUSH], "mocks: {run: {push: {}}}", False),
        ([ASK, DEPLOY], "env: {}", False),
        ([PUSH, ASK], "env: {}", True),
        ([f"{{id: all, parallel: {{maxConcurrent: 1, branches: {{a: [{ASK}], b: [{PUSH}]}}}}}}"], "env: {}", True),
    ],
)  # fmt: skip
def test_an_answer_or_a_mock_lets_the_test_go_on(here, is_pushed, steps, keys, pushes):
    suite(here, f"{keys}, {REAL}", pipeline=pipeline(*steps))
    here.sq("test")
    assert is_pushed() == pushes


@pytest.mark.parametrize("gates, code", [("{}", 1), ("{fix: true}", 0)])
def test_a_tool_that_ships_needs_its_answer_too(here, is_pushed, gates, code):
    tools = "tools: {up: {description: d, run: git push origin HEAD, confirm: true}}"
    agent = "{id: fix, spawn: {task: Go, agent: anthropic, tools: [up]}}"
    test = f"mocks: {{spawn: {{fix: {{calls: [{{tool: up}}]}}}}}}, gates: {gates}"
    suite(here, f"{test}, {REAL}", pipeline=pipeline(agent, top=tools))
    here.sq("test", code=code)
    assert is_pushed() == (code == 0)


def test_an_unanswered_gate_lets_nothing_run_that_says_it_ships(here):
    suite(here, REAL, pipeline=pipeline(ASK, DEPLOY.replace("}", ", ships: true}")))
    assert '"deploy" ships' in here.sq("test", code=1).stderr
    assert not (here / "deployed").exists()


@pytest.mark.parametrize(
    "gates, status, code",
    [("{}", "completed", 1), ("{push: false}", "failed", 0), ("{push: true}", "completed", 0)],
)  # fmt: skip
def test_the_question_before_shipping_takes_an_answer(
    here, is_pushed, gates, status, code
):
    test = f"mode: integration, gates: {gates}, assert: {{status: {status}}}"
    failing = "{id: test, run: 'false'}"
    branches = (
        f"{{id: all, parallel: {{failFast: false, branches: {{a: [{failing}]}}}}}}"
    )
    suite(here, test, pipeline=pipeline(branches, PUSH))
    said = here.sq("test", code=code).stderr
    assert ('nobody has answered "push"' in said) == bool(code)
    assert is_pushed() == ("true" in gates)


def test_an_unanswered_gate_lets_nothing_run_that_a_policy_guards(here):
    rule = "{name: asks, steps: {id: deploy}, require: {approval: true}}"
    here.write(f"rules: [{rule}]", "squadron-policy.yaml")
    suite(here, REAL, pipeline=pipeline(ASK, DEPLOY))
    assert 'guarded by the policy "asks"' in here.sq("test", code=1).stderr
    assert not (here / "deployed").exists()


@pytest.mark.parametrize(
    "keys, more, code",
    [
        ("mocks: {run: {deploy: {exitCode: 1}}}", "", 1),
        ("mocks: {run: {deploy: {exitCode: 1}}}", "status: failed", 0),
        ("mocks: {run: {deploy: {error: full}}}", "errorContains: full", 0),
        ("gates: {ok: wait}", "", 1),
        ("gates: {ok: false}", "", 0),
    ],
)
def test_a_run_must_complete_unless_the_test_says_otherwise(here, keys, more, code):
    test = f"{keys}, assert: {{steps: {{first: completed}}, {more}}}"
    suite(here, test, pipeline=pipeline("{id: first, run: ls}", ASK, DEPLOY))
    said = here.sq("test", code=code).stderr
    assert ('asserts no other "status"' in said) == bool(code)


def test_expect_needs_the_status_of_a_failed_run_only_once(here):
    here.write(pipeline(DEPLOY))
    run = run_mocked("main.yaml", mocks={"run": {"deploy": {"exitCode": 1}}})
    with pytest.raises(AssertionError, match="the run: status"):
        run.expect(steps={"deploy": {"runs": 1}})
    run.expect(status="failed")
    run.expect(steps={"deploy": {"runs": 1}})
