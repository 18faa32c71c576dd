"""Tools, servers, budgets and the sandbox, in `compile`, `diff`, `viz` and `doctor`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from squadron_gen.project.programs import Program
from tests.support.diffs import risks

MAIN = """\
name: main
agent: anthropic
secrets: [TOKEN]
args: {base: main}
tools:
  tests:
    description: Run tests
    args: {path: {type: string}}
    run: ls ${path}
  ship:
    description: Ship it
    run: ship ${args.base}
    confirm: {requiredApprovers: [lead], allowSelfApproval: false}
mcp:
  clock: {command: cat, confirm: true}
  far: {url: "https://example.com/mcp", headers: {Key: "${env.TOKEN}"}}
steps:
  - id: fix
    budget: {usd: 1}
    spawn: {task: Fix, model: sonnet, maxTurns: 5, tools: [tests, ship, clock.now]}
  - id: box
    budget: {tokens: 100}
    permissions: sandboxed
    loop:
      over: 2
      steps:
        - {id: inner, spawn: {task: Go, model: sonnet, tools: [far]}}
        - {id: kid, pipeline: kid.yaml, budget: {usd: 2}}
"""
KID = (
    "name: kid\nparams: {model: sonnet}\nsteps: [{dispatch: {name: talk, prompt: Hi}}]"
)
INNER = "- {id: inner, spawn: {task: Go, model: sonnet, tools: [far]}}\n"


@pytest.fixture
def repo(here, monkeypatch):
    for name in "TOKEN", "ANTHROPIC_API_KEY":
        monkeypatch.setenv(name, "dummy-value")
    here.write(MAIN)
    here.write(KID, "kid.yaml")
    return here


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "tools:\n",
            "tools:\n  wipe: {description: Wipe, run: rm -r x}\n",
            ["New tool: `wipe` runs `rm -r x`"],
        ),
        (
            "mcp:\n",
            "mcp:\n  git: {command: uvx, args: [a], confirm: true}\n",
            ['New server: `git` starts `uvx ["a"]`, and a person confirms each call'],
        ),
        (
            "cat, confirm: true",
            "cat",
            ["Gate removed: calls of `clock` no longer wait for a person"],
        ),
        (
            "{requiredApprovers: [lead], allowSelfApproval: false}",
            "true",
            [
                "Approvers widened: anyone may approve calls of `ship`",
                "Approvers widened: whoever starts the run may now approve calls of `ship`",
            ],
        ),
        ("clock.now]", "clock]", ["Tool granted: `fix` may now use `clock`"]),
        (
            "clock.now]",
            "clock.now, far]",
            [
                "Secret used: `fix` now reads `TOKEN`",
                "Tool granted: `fix` may now use `far`",
            ],
        ),
        ("ls $", "rm $", ["Command changed: the tool `tests` runs `rm ${path}`"]),
        (
            "{type: string}",
            "{default: /}",
            [
                "Command changed: the tool `tests` now has `args.path.default` set to `/`"
            ],
        ),
        (
            "run: ls",
            "cwd: /\n    run: ls",
            ["Environment changed: the tool `tests` now has `cwd` set to `/`"],
        ),
        (
            "${args.base}",
            "${args.base | raw}",
            [
                "New raw value: `fix` runs `$args.base` as shell code",
                "Command changed: the tool `ship` runs `ship ${args.base | raw}`",
            ],
        ),
        (
            "example.com",
            "example.org",
            ["Server changed: `far` now has `url` set to `https://example.org/mcp`"],
        ),
        (
            "secrets: [TOKEN]\n",
            "",
            ["Secret exposed: `TOKEN` is still read, but is no longer masked"],
        ),
        ("usd: 1", "usd: 3", ["Budget raised: `usd` of `fix` goes from 1 to 3"]),
        (
            ", budget: {usd: 2}",
            "",
            ["Budget raised: `usd` of `kid` goes from 2 to no limit"],
        ),
        (
            "tokens: 100",
            "usd: 1",
            ["Budget raised: `tokens` of `box` goes from 100 to no limit"],
        ),
        (
            "maxTurns: 5, ",
            "",
            ["Turn limit raised: `maxTurns` of `fix` goes from 5 to no limit"],
        ),
        (
            "permissions: sandboxed",
            "permissions: full",
            [
                "Permissions raised: `inner` goes from `sandboxed` to `full`",
                "Permissions raised: `kid` goes from `sandboxed` to `full`",
            ],
        ),
        ("tools: [far]", "tools: [far.one, ask]", []),
        ("usd: 1", "usd: 0.5", []),
        ("Run tests", "Run the tests", []),
        ("{type: string}", "{type: string, description: A file}", []),
        ("run: ls", "confirm: true\n    run: ls", []),
        ("task: Fix", "task: Fix, system: Be brief", []),
        ("permissions: sandboxed", "permissions: edit", []),
    ],
)
def test_diff_shows_each_edit_and_names_its_risk(repo, old, new, expected):
    repo.commit()
    repo.edit(old, new)
    assert risks(repo, "main.yaml") == expected
    assert expected or "- Changed" in repo.sq("diff", "main.yaml").stdout


def test_a_step_that_leaves_its_container_loses_its_budget_and_sandbox(repo):
    repo.commit()
    repo.write(MAIN.replace(f"        {INNER}", "") + f"  {INNER}")
    assert risks(repo, "main.yaml") == [
        "Permissions raised: `inner` goes from `sandboxed` to the default permissions",
        "Budget raised: `inner` is no longer under the budget of `box`",
    ]


def test_the_order_of_grants_is_no_change(repo):
    repo.commit()
    repo.edit("[tests, ship,", "[ship, tests,")
    assert repo.sq("diff", "main.yaml").stdout == ""


def test_viz_names_tools_budgets_and_sandboxes(repo):
    chart = repo.sq("viz", "main.yaml").stdout
    tools = "tools: tests, ship with confirm, clock.now with confirm"
    assert f'"fix (budget: 1 usd, {tools})"' in chart
    assert '"box (sandboxed, budget: 100 tokens)"' in chart


def test_a_tools_arguments_never_share_a_variable_with_other_values(here):
    here.write("""
        name: a
        args: {path: here}
        tools:
          both:
            description: Both
            args: {path: {}, max-n: {type: number}, env: {}}
            run: for paths in ${args.path} ${path}; do echo ${paths} ${env} $((${max-n})); done
        steps:
          - {id: both, run: ls}
          - {id: a, spawn: {task: "${both.json.tool}", tools: [both]}}
    """)
    program = Program(Path("main.yaml"))
    tool = program.namespace["both_tool"]("there")
    assert tool.run.startswith(
        'for paths in "$sq_path_2" "$sq_path"; do echo ${paths} "$sq_env" $(('
    )
    assert (tool.values, tool.integers) == ({"sq_path_2": "there"}, ["max-n"])
    assert "both_tool: Json" not in program.module.code
    assert not program.warnings


def test_every_budget_is_written(here):
    here.write(KID, "kid.yaml")
    here.write("""
        name: a
        params: {model: sonnet}
        steps:
          - {id: a, budget: {usd: 1}, pipeline: kid.yaml}
          - id: b
            budget: {usd: 2}
            parallel: {branches: {only: [{id: c, spawn: Go, budget: {usd: 3}}]}}
          - id: d
            budget: {usd: 4}
            branch: {conditions: [{when: $a, steps: [{id: e, spawn: Go}]}]}
          - {budget: {usd: 5}, design: {phase: 1}}
          - {budget: {usd: 6}, dispatch: {prompt: Go, loop: {max: 2}}}
          - {budget: {usd: 7}, loop: {max: 1, steps: [{dispatch: {prompt: Go}}]}}
          - {budget: {usd: 8}, fan_out: {models: "pool:review", n: 2, inner: {dispatch: {}}}}
          - {budget: {usd: 9}, each: {source: [1], as: it, steps: [{dispatch: {}}]}}
    """)
    code = Program(Path("main.yaml")).module.code
    assert [code.count(f"budget=Budget(usd={n})") for n in range(1, 10)] == [1] * 9


def test_a_callers_sandbox_is_checked_against_the_agents_of_its_sub_pipeline(repo):
    repo.write("name: kid\nagent: opencode\nsteps: [{id: work, spawn: Go}]", "kid.yaml")
    said = repo.sq("validate", "main.yaml", code=1).stderr
    assert 'kid.yaml:3:14: error: the "opencode" adapter cannot honour "perm' in said


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_doctor_checks_servers_tools_and_the_sandbox(repo):
    lines = repo.sq("doctor", "main.yaml").stdout.splitlines()
    assert lines[-5:] == [
        "✓ the program ls of the tool tests",
        "✗ the program ship of the tool ship: install it, or add its folder to PATH",
        "✓ the program cat of the server clock",
        "✓ a sandbox",
        "✓ git 2.30 or later",
    ]


def test_doctor_live_starts_each_server_and_checks_the_tools_that_are_granted(here):
    here.write(f"""
        name: main
        mcp:
          clock: {{command: {Path(sys.executable).parent / "mcp-server-time"}}}
          broken: {{command: sh, args: [-c, "echo no licence >&2"]}}
          late: {{command: cat, args: ["${{first.stdout}}"]}}
        steps:
          - {{id: first, run: echo a}}
          - id: work
            spawn:
              agent: anthropic
              model: sonnet
              task: Go
              tools: [clock.convert_time, clock.get_current_tim, broken, late]
    """)
    said = here.sq("doctor", "main.yaml", "--live", code=1).stdout
    assert "✓ the server clock, with convert_time\n" in said
    assert 'no tool "get_current_tim"; did you mean "get_current_time"?' in said
    assert '✗ the MCP server "broken" did not start' in said
    assert "no licence" in said
    assert "? the server late was not tried" in said


def test_a_tool_that_forbids_self_approval_needs_a_signed_start(repo):
    repo.edit("args:", "signers: signers\nargs:")
    repo.edit("    permissions: sandboxed\n", "")
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", "key"], check=True)
    repo.write(f"lead {(repo / 'key.pub').read_text()}", "signers")
    said = repo.sq("run", "main.yaml", code=1).stderr
    assert '"fix" forbids self-approval, so the run needs proof of who started' in said


def refusal(repo, *args):
    """What `run` says, having started no step."""
    repo.edit("steps:\n", "steps:\n  - {id: first, run: echo >started}\n")
    said = repo.sq("run", "main.yaml", *args, code=1).stderr
    assert "this pipeline cannot run here yet" in said
    assert not (repo / "started").exists()
    return said


def test_a_missing_server_is_refused_before_the_first_step(repo):
    repo.edit("command: cat", "command: no-such-server")
    assert "no-such-server of the server clock (for fix) is missing" in refusal(repo)


def test_a_servers_file_may_be_made_by_an_earlier_step(repo):
    repo.edit("    permissions: sandboxed\n", "")
    repo.edit("command: cat", "command: ./built/server")
    repo.sq("doctor", "main.yaml", code=1)
    repo.edit("steps:\n", "steps:\n  - {id: build, run: make}\n")
    assert "✗ the program ./built/server" in repo.sq("doctor", "main.yaml").stdout


def test_a_sandbox_that_cannot_be_set_up_is_refused_before_the_first_step(repo):
    repo.edit("args:", "env: {PATH: /nowhere}\nargs:")
    assert "a sandbox (for inner, talk) is missing: the sandbox needs" in refusal(repo)


def test_an_adapter_that_an_argument_chooses_is_refused_before_the_first_step(here):
    here.write("""
        name: a
        args: {agent: anthropic}
        agent: ${args.agent}
        steps:
          - {id: work, spawn: {task: Go, tools: [ask], system: Be brief}}
    """)
    said = refusal(here, "-p", "agent=openclaw")
    for key in "tools", "system":
        assert f'work cannot run: the "openclaw" adapter cannot honour "{key}"' in said
