"""What holds for any pipeline. SQUADRON_TEST_SEEDS tries more of them."""

import json
import os
import random
import re
import subprocess
import sys
from collections import Counter

import black
import pytest
import yaml

from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runtime.approvals.gate import Answer, decide
from tests.support.offline import OfflineRun
from tests.support.paths import ROOT
from tests.support.project import write_files
from tests.support.random_pipelines import Maker

SEEDS = range(int(os.environ.get("SQUADRON_TEST_SEEDS", "25")))
STYLE = black.Mode(target_versions={black.TargetVersion.PY311})


def files_of(seed, **options):
    maker = Maker(seed, **options)
    files = {"main.yaml": maker.pipeline(), **maker.files}
    return {name: json.dumps(content) for name, content in files.items()}


def test_a_valid_pipeline_compiles_to_code_that_imports_and_passes_ruff(tmp_path):
    for seed in SEEDS:
        write_files(tmp_path / str(seed), files_of(seed, gates=True))
        program = Program(tmp_path / str(seed) / "main.yaml")
        assert program.entry.name == program.pipeline.name
        assert program.module.text == black.format_str(program.module.code, mode=STYLE)
        (tmp_path / f"seed_{seed}.py").write_text(program.module.text)
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        tmp_path,
    ]
    # As in a user's project, where our package is a third party's.
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("seed", SEEDS)
def test_pausing_anywhere_gives_the_outcome_of_not_pausing(tmp_path, seed):
    def start(name, **options):
        files = files_of(seed, **options)
        return OfflineRun(tmp_path / name, files["main.yaml"], {}, files, {})

    whole, paused, chance = (
        start("whole"),
        start("paused", gates=True),
        random.Random(seed),
    )
    while paused.status == "halted":
        decide(
            paused.journal(), chance.choice(paused.outcome.waiting), Answer(True), None
        )
        paused.resume()
    assert paused.status == whole.status
    text = "".join(files_of(seed).values())
    has_branches = '"parallel"' in text or re.search(r'"maxConcurrent": (?!1\b)', text)
    if whole.status == "failed" and has_branches:
        # How far the other branches get before a failure stops them is down to timing.
        return
    for key in ("output", "steps"):
        assert paused.json.get(key) == whole.json.get(key)
    assert Counter(paused.lines()) == Counter(whole.lines())


ODD = [
    None,
    "",
    0,
    -1,
    1.5,
    True,
    [],
    [[]],
    [None],
    {},
    {"a": None},
    {"steps": 1},
    "$",
    "${",
    "$a.",
    "${a.b}",
    "{x}",
    "'",
    "\0",
    10**30,
]


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def mutated(text, chance):
    if chance.random() < 0.3:
        at = chance.randrange(len(text))
        return (
            text[:at]
            + chance.choice([*"\t:-{}[]&*!|'\"$#\n", ""])
            + text[at + chance.randrange(4) :]
        )
    document = yaml.safe_load(text)
    everywhere = list(places(document))
    for holder, key in chance.sample(everywhere, 2):
        other, other_key = chance.choice(everywhere)
        value = json.loads(json.dumps(chance.choice([*ODD, other[other_key]])))
        moves = (
            isinstance(holder, dict)
            and isinstance(other_key, str)
            and chance.random() < 0.4
        )
        holder[other_key if moves else key] = value
    return json.dumps(document)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_mutated_pipeline_compiles_or_gets_positioned_errors(tmp_path, seed):
    chance = random.Random(seed)
    write_files(tmp_path, files := files_of(seed, gates=True))
    samples = [
        path.read_text()
        for path in sorted(
            [
                *ROOT.glob("examples/*.yaml"),
                *ROOT.glob("squadron_gen/**/pipelines/*.yaml"),
            ]
        )
    ]
    for _ in range(30):
        (tmp_path / "main.yaml").write_text(
            mutated(chance.choice([files["main.yaml"], *samples]), chance)
        )
        try:
            code = Program(tmp_path / "main.yaml").module.code
        except Invalid as invalid:
            assert str(invalid).startswith(str(tmp_path))
            assert ": error: " in str(invalid)
        else:
            compile(code, "main.py", "exec")
