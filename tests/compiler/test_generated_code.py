"""What the compiler writes is valid, clean and stable, whatever people call things."""

import ast
import inspect
import json
import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from squadron_gen.compiler.emit.literals import comment, docstring, literal, long_text
from squadron_gen.compiler.emit.names import Namespace
from squadron_gen.project.programs import Program
from tests.support.paths import ROOT
from tests.support.project import SQUADRON, write_files

NASTY = 'a """ \'\'\' \\ \\" " \' \\N{X} {x} %s\r\n# fmt: off\u2028\u202e\x1b \nimport os  # noqa \\'
texts = st.text(
    st.sampled_from("\"'\\\n\r\t {}$#a\0é\u2028\ud800") | st.characters(), max_size=120
)


@settings(derandomize=True, max_examples=400, database=None)
@given(texts)
def test_text_never_escapes_its_literal_or_comment(text):
    assert ast.literal_eval(literal(text)) == text
    assert ast.literal_eval(long_text(text * 3)) == text * 3
    assert isinstance(ast.literal_eval(docstring(text)), str)
    assert ast.parse(f"# {comment(text)}".encode()).body == []


@settings(derandomize=True, database=None)
@given(
    st.lists(
        st.text(max_size=3) | st.sampled_from(["if", "ﬁ", "fi", "a-b", "a_b", "a_b_2"]),
        unique=True,
    )
)
def test_any_names_become_distinct_parameters(names):
    chosen = Namespace().claim_all(names)
    namespace = {}
    exec(f"def f({', '.join(chosen.values())}): pass", namespace)  # noqa: S102
    assert list(inspect.signature(namespace["f"]).parameters) == [
        chosen[n] for n in names
    ]


def nasty_pipeline():
    field = {"name": NASTY, "type": "select", "options": [NASTY], "label": NASTY}
    steps = [
        {
            "id": "a" + NASTY,
            "description": NASTY,
            "run": "cat",
            "input": NASTY,
            "retry": {"retryOn": [NASTY]},
        },
        {
            "id": "b" + NASTY,
            "description": NASTY,
            "gate": {"prompt": NASTY, "input": [field], "autoApprove": True},
        },
        {
            "id": "c",
            "parallel": {
                "branches": {NASTY: [{"id": "d", "transform": NASTY + "${args.x}"}]}
            },
        },
    ]
    args = {"x": {"default": NASTY, "description": NASTY}, NASTY: [NASTY]}
    return json.dumps(
        {"name": NASTY + "/", "description": NASTY, "args": args, "steps": steps}
    )


def test_nasty_text_comes_back_unchanged_from_prefect(project):
    (project / "main.json").write_text(nasty_pipeline())
    envelope = project.sq("run", "main.json").json
    assert envelope["pipeline"] == NASTY + "/"
    assert envelope["output"] == {NASTY: NASTY * 2}
    assert envelope["steps"]["a" + NASTY]["output"] == NASTY


EVERYTHING = """
name: print
agent: ${env.AGENT}
fallback: [sonnet, "${args.word}"]
env: {ALL: "${args}"}
secrets: {TOKEN: token, OTHER: null}
tools:
  plain: {description: Plain, run: ls, confirm: {requiredApprovers: [lead]}}
  sum:
    description: Add
    args: {a-b: {type: number, default: 1}, n: {required: true}}
    run: echo $((${a-b} + ${args.n})) ${n} ${env.TOKEN} ${a.stdout}
    cwd: ${args.word}
    env: {A: "${env.TOKEN}"}
mcp:
  local: {command: "${args.word}", args: [1, "${args.n}"], timeout: 5}
  far: {url: "${env.URL}", headers: {Key: "${env.TOKEN}"}, confirm: true}
args:
  n: {type: number}
  on: {type: boolean, default: true}
  data: {type: object, default: {a: []}}
  word: {type: string, default: 1.10}
  number: [1]
steps:
  - {id: a, when: "$args.n == $args.n && true || !!$args.on && !($args.word != x)", run: "echo ${args.n} ${args}"}
  - {id: b, when: "1 < $args.n && $args.n < 3 || ($args.on && $a.skipped) == true", transform: $args.data.a}
  - {id: c, when: '"${args.word}!" == ${env.HOME} || $a.stdout == "" || $a.duration > "5"', transform: []}
  - id: ask
    retry: {maxAttempts: 60, backoff: exponential}
    input: $b.json
    budget: {usd: 1}
    spawn:
      task: Go
      system: Be ${args.word}
      maxTurns: 3
      tools: [plain, sum, local, far.one, ask]
      attachments: [{name: a.txt, content: "${a.stdout}"}]
      schema: {type: object, properties: {}, required: []}
      permissions: none
      fallback: []
  - id: gate
    onError: skip
    gate: {prompt: Go?, items: [$a.json], requiredApprovers: [lead], timeout: 5, onReject: fail}
  - id: none
    permissions: full
    retry: {retryOn: [x]}
    env: {A: "${env.TOKEN}"}
    parallel: {branches: {}}
  - {id: choice, branch: {conditions: []}}
  - {id: idle, branch: {conditions: [{when: $a, steps: []}, {when: $b, steps: []}]}}
  - dispatch: {prompt: "{word} {undeclared}", model: sonnet, fallback: ["{word}"], tools: [sum]}
  - {id: many, budget: {tokens: 9}, permissions: sandboxed, loop: {over: 2, steps: [{id: one, spawn: Go}]}}
  - {id: z, shell: bash, run: cat, input: $a.rawStdout, restart: {step: z, when: $z, onExhaust: ask}}
  - {design: {phase: "{word}", existing: "{word}", checkpoint: "on-{word}"}, budget: {usd: 1}, onError: continue}
  - summary: {emit: ["{word}"], restore: "{word}"}
  - each: {source: [1], as: it, on_item_failure: "{word}", steps: [{squash: {kind: "{word}", index: 1}}]}
  - fan_out: {models: "pool:review", n: "{n}", fan_in: "{word}", inner: {review: {template: code}}}
  - loop:
      max: 2
      until: action.success
      on_exhaust: "{word}"
      skip_if_met: "{on}"
      commit_each_iteration: "{on}"
      resolve: {}
      steps: [{dispatch: {artifact: "{word}"}}]
  - {id: pause, wait: $args.n}
  - {id: poll, wait: {until: "test ${args.n} ${run.url}", every: "${args.word}"}, input: $a}
  - {id: call, python: {call: "far.away:f", args: {n: $args.n, a-b: [$a.stdout]}}, retry: 2}
  - each: {source: "${a.stdout | lines}", as: it, max_flagged: "{n}", steps: [{id: w, wait: 1}]}
  - loop: {max: 2, until: "$in.exitCode == 0", accept_if: $in.stdout, steps: [{id: in, run: ls}]}
finally:
  - {id: filters, when: '$run.status != "completed"', run: "echo ${run.error | tail(1)} ${one_0}"}
  - {id: later, loop: {over: $args.number, steps: [{id: id, run: "echo ${args.n} ${filters} ${a}"}]}}
"""


@pytest.mark.long
def test_every_case_compiles_to_code_that_the_linters_accept(tmp_path):
    cases = {
        p.stem: yaml.safe_load(p.read_text())["files"]
        for p in ROOT.glob("tests/cases/[cl]*/*.yaml")
    }
    cases |= {
        "nasty": {"main.yaml": nasty_pipeline()},
        "everything": {"main.yaml": EVERYTHING},
    }
    (out := tmp_path / "out").mkdir()
    for name, files in cases.items():
        write_files(tmp_path / name, files)
        text = Program(tmp_path / name / "main.yaml").module.text
        (out / f"{name.replace('-', '_')}.py").write_text(text)
    for command in (
        ["ruff", "check", "--isolated", "--no-cache"],
        ["black", "--check", "--config", os.devnull],
        ["mypy", "--strict"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command, out],
            # As in a user's project, where our package is a third party's.
            cwd=tmp_path if command[0] == "ruff" else ROOT,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_bytes_depend_on_nothing_but_the_pipeline(tmp_path):
    text = (ROOT / "examples/repo-report.yaml").read_text()
    variants = [
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        "---\n# A new comment\n" + text.replace("steps:\n", "steps:  # note\n\n", 1),
    ]
    for seed, variant in enumerate(variants):
        (folder := tmp_path / f"é {seed}").mkdir()
        (folder / "repo-report.yaml").write_bytes(variant.encode())
        (folder / "pyproject.toml").write_text("[tool.black]\nline-length = 40\n")
        done = subprocess.run(
            [SQUADRON, "compile", "--stdout", folder / "repo-report.yaml"],
            cwd=folder if seed else tmp_path,
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            capture_output=True,
            check=True,
        )
        assert done.stdout == (ROOT / "generated/repo_report.py").read_bytes()


def test_editing_one_step_changes_only_its_lines(tmp_path):
    text = (ROOT / "examples/repo-report.yaml").read_text()
    (tmp_path / "repo-report.yaml").write_text(
        text.replace("git ls-files", "git ls-files -z")
    )
    before = (ROOT / "generated/repo_report.py").read_text()
    assert Program(tmp_path / "repo-report.yaml").module.text == before.replace(
        "git ls-files", "git ls-files -z"
    )


@pytest.mark.parametrize(
    "words", [["--help"], ["validate", "{}"], ["compile", "--stdout", "{}"]]
)
def test_checking_imports_nothing_heavy(words):
    args = [word.format(ROOT / "examples/fix-tests.yaml") for word in words]
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [SQUADRON, *args], env=env, capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"prefect", "anthropic", "openai", "pydantic"}
