"""What `diff`, a policy and `viz` make of sandboxes and their networks."""

import pytest

from tests.support.diffs import risks, risks_of
from tests.support.policies import POLICY, own, violations

TEST = "{id: test, run: make}"
BOXED = own(TEST, "permissions: sandboxed")
TOOL = "tools: {t: {description: T, run: make%s}}"


def online(hosts, step=BOXED):
    return own(step, f"network: [{hosts}]")


def agent(permissions):
    return f"{{id: test, spawn: Mend, permissions: {permissions}}}"


def tool(keys=""):
    return [TOOL % keys, "{id: fix, spawn: {task: Mend, tools: [t]}}"]


def widened(hosts, who="`test`"):
    return [f"Network widened: {who} may now reach {hosts}"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([BOXED], [TEST], ["Permissions raised: `test` now runs outside the sandbox"]),
        ([TEST], [online("a.test")], []),
        ([online("a.test")], [online("A.test, b.test")], widened("`b.test`")),
        ([online("a.test")], [online("'a.test:22'")], widened("`a.test:22`")),
        (
            [online("'*.a.test'")],
            [online("'x.a.test:443', a.test")],
            widened("`a.test`"),
        ),
        ([agent("full")], [online("a.test", agent("sandboxed"))], []),
        (
            [agent("sandboxed")],
            [online("a.test", agent("sandboxed"))],
            widened("`a.test`"),
        ),
        (
            [own(BOXED, "writes: src/**")],
            [BOXED],
            ["Writes widened: `test` is no longer held to `src/**`"],
        ),
        (tool(), tool(", permissions: sandboxed, network: a.test"), []),
        (
            tool(", permissions: sandboxed"),
            tool(", permissions: sandboxed, network: a.test"),
            widened("`a.test`", "the tool `t`"),
        ),
        (
            tool(", permissions: sandboxed"),
            tool(),
            ["Permissions raised: the tool `t` now runs outside the sandbox"],
        ),
    ],
)
def test_diff(here, old, new, expected):
    assert risks_of(here, old, new) == expected


@pytest.mark.parametrize(
    ("require", "step", "expected"),
    [
        ("network: []", BOXED, None),
        ("network: []", agent("edit"), None),
        ("network: ['*.a.test']", online("x.a.test"), None),
        ("network: []", TEST, "runs outside the sandbox"),
        ("network: []", agent("full"), "runs outside the sandbox"),
        ("network: []", tool()[1], '"t", which "fix" grants, runs outside'),
        ("network: [a.test]", online("a.test, b.test"), "may reach b.test"),
        ("writes: [src/**]", BOXED, "may write more than src/**"),
        ("writes: [src/**]", own(BOXED, "writes: src/a/**"), None),
        ("writes: [src/**]", TEST, None),
    ],
)
def test_policy(here, require, step, expected):
    found = violations(
        here, f"{{name: r, require: {{{require}}}}}", step, top=TOOL % ""
    )
    assert [expected in each for each in found] == [True] * bool(expected)


def test_a_rule_picks_sandboxed_commands(here):
    rule = "{name: r, steps: {permissions: sandboxed}, require: {approval: true}}"
    assert violations(here, rule, BOXED) and not violations(here, rule, TEST)


def test_a_wider_rule_is_a_weaker_policy(here):
    violations(here, "{name: r, require: {network: []}}", BOXED)
    here.commit()
    here.edit("[]", "[a.test]", POLICY)
    assert risks(here, "main.yaml") == [
        "Policy weakened: `r` no longer requires all that it did of `network`"
    ]


def test_viz(here):
    here.write(f"name: main\nsteps: [{online('a.test')}]")
    assert "sandboxed, network: a.test" in here.sq("viz", "main.yaml").stdout
