"""`writes` and key files in `diff`, the policy and `viz`."""

import itertools
import json
import random
from pathlib import PurePath

import pytest

from squadron_gen.analysis.write_patterns import Bound
from squadron_gen.common.write_bounds import matches
from tests.support.diffs import risks, risks_of, text
from tests.support.policies import FIX, POLICY, both, own, violations

RULE = '{name: r, require: {writes: ["src/**", "*.md", "!src/vendor/**"]}}'


def fix(*patterns):
    return own(FIX, f"writes: {json.dumps(patterns)}")


@pytest.mark.parametrize(
    "old, new, risk",
    [
        ([fix("src/**")], [FIX], "`fix` is no longer held to `src/**`"),
        ([fix("src/**")], [fix("src/**", "docs/**")], "no longer held"),
        ([fix("src/**", "!src/vendor/**")], [fix("src/**")], "no longer held"),
        ([fix("/a.py")], [fix("a.py")], "no longer held"),
        ([fix()], [fix("a.py")], "no longer held to `nothing`"),
        ([fix("src/**")], [own(fix("src/**"), "cwd: ..")], "no longer held"),
        (['writes: "src/**"', FIX], [FIX], "no longer held"),
        ([own(both(FIX), "writes: src/**")], [both(FIX)], "no longer held"),
        ([FIX], [fix("**", ".github/workflows/**")], "`.github/workflows/**`, which is protected"),
        ([fix("**")], [fix("main.yaml")], "`main.yaml`, which is protected"),
        ([FIX], [fix("rules/**")], "which is protected"),
        ([FIX], [fix("src/**")], None),
        ([FIX], [fix("src/generated/**", ".github/**")], None),
        ([fix("src/**")], [fix("src/api/*.py", "src/a.py")], None),
        ([fix("src/**")], [fix("src/**", "!*.lock")], None),
        ([fix("src/**")], ['writes: "src/**"', FIX], None),
        ([fix("src/**")], [own(fix("**"), "cwd: src")], None),
        ([fix(".github/workflows/**")], [fix(".github/workflows/ci.yml")], None),
        ([fix("**")], [FIX], None),
    ],
)  # fmt: skip
def test_wider_writes_are_a_risk(here, old, new, risk):
    found = risks_of(here, old, new)
    assert len(found) == bool(risk)
    assert all(each.startswith("Writes widened") and risk in each for each in found)


@pytest.mark.parametrize(
    "step, top, said",
    [
        (fix("src/api/**", "/README.md"), "", None),
        (fix("src/**", "!src/vendor/**"), "", None),
        (own(fix("*.py"), "cwd: src/api"), "", None),
        (FIX, "writes: docs/*.md", None),
        (own(FIX, "permissions: read-only"), "", None),
        ("{id: make, run: make}", "", None),
        ("{id: kid, pipeline: agent.yaml, writes: src/api/**}", "", None),
        (FIX, "", '"fix" may write more than src/**, *.md, !src/vendor/**'),
        (fix("src/**"), "", "may write more"),
        (fix("*.md"), "", "may write more"),
        (own(fix("src/api/**"), "cwd: '${env.ELSEWHERE}'"), "", "may write more"),
        ("{id: kid, pipeline: agent.yaml}", "", '"fix" may write more'),
        ("{implement: {phase: 6, slice: 1}}", "", "may write more"),
        (fix("src/api/.claude/**"), "", "which is protected"),
    ],
)
def test_a_policy_can_require_a_bound(here, step, top, said):
    here.write(text([FIX]), "agent.yaml")
    found = violations(here, RULE, step, top=top)
    assert len(found) == bool(said) and all(said in each for each in found)


@pytest.mark.parametrize(
    "old, new, is_weaker",
    [
        (', "!src/vendor/**"', "", True),
        ('"src/**"', '"src/**", "src/api/.claude/**"', True),
        ('"*.md", ', "", False),
    ],
)
def test_a_wider_bound_is_a_weaker_policy(here, old, new, is_weaker):
    violations(here, RULE)
    here.commit()
    here.edit(old, new, POLICY)
    assert len(risks(here, "main.yaml")) == is_weaker


def test_a_bound_that_is_said_to_be_within_another_allows_no_other_path():
    names = ["a", "b", "ab", "a.py", "b.md"]
    paths = [
        PurePath(*p) for n in (1, 2, 3) for p in itertools.product(names, repeat=n)
    ]
    parts = ["a", "b", "*", "**", "*.py", "a*", "?", "[ab]", "a.py"]
    chance, within = random.Random(0), 0

    def pattern():
        middle = "/".join(chance.choices(parts, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "/"]) + middle + chance.choice(["", "", "", "/"])

    def bound():
        more = [
            chance.choice(["", "!"]) + pattern() for _ in range(chance.randrange(3))
        ]
        return Bound((pattern(), *more))

    for _ in range(1500):
        narrow, wide = bound(), bound()
        if narrow.is_within(wide):
            within += 1
            allowed = (path for path in paths if matches(narrow.patterns, path))
            assert all(matches(wide.patterns, path) for path in allowed), (narrow, wide)
    assert within > 100


def test_a_key_file_that_is_newly_allowed_is_a_risk(here):
    one, two = (
        f"{{id: fix, spawn: {{task: Go, allowKeyFiles: [{files}]}}}}"
        for files in (".npmrc", ".npmrc, .env")
    )
    assert risks_of(here, [one], [two]) == [
        "Key file exposed: `fix` may now read `.env`"
    ]
    assert risks_of(here, [two], [one]) == []


@pytest.mark.parametrize(
    "setting, exposed",
    [("*.tok", "vault/**"), ("*.tok, vault/**, !.env", ".env"), ("vault/**, *.tok, a", None)],
)  # fmt: skip
def test_a_shorter_list_of_key_files_is_a_risk(here, setting, exposed):
    here.write(text([FIX]))
    here.write('pipelines = "."\nkey_files = "*.tok, vault/**"', ".squadron.toml")
    here.commit()
    here.edit("*.tok, vault/**", setting, ".squadron.toml")
    said = f"Key file exposed: `{exposed}` is no longer a key file"
    assert risks(here) == [said] * bool(exposed)


def test_a_picture_names_the_bound(here):
    here.write(text([fix("notes.md")]))
    assert "fix (writes: notes.md)" in here.sq("viz", "main.yaml").stdout
