"""`shell`, `rawStdout`, `onExhaust` and params in tests, diffs and charts."""

from pathlib import Path

import pytest

from squadron_gen.project.programs import Program
from squadron_gen.testing.recording import record_test
from tests.support.diffs import risks
from tests.support.suites import suite

PIPELINE = """
name: main
shell: bash
params: {pause: always}
steps:
  - {id: version, run: echo 3.10}
  - {id: use, run: "echo ${version.rawStdout}.${version}"}
  - id: test
    run: make test
    onError: continue
    restart: {step: use, when: $test.status == failed, maxRestarts: 1, onExhaust: ask}
  - review: {name: check, template: code, checkpoint: "{pause}"}
"""


def test_mocks(here):
    fails = "mocks: {run: {test: {exitCode: 1, stdout: 2 failed}}}"
    suite(
        here,
        'mocks: {run: {version: {rawStdout: " 1\\n"}}},'
        ' assert: {steps: {use: {commandContains: "echo  1\\n."}}}',
        "mocks: {run: {version: {output: 3.1, stdout: '3.10'}}},"
        " assert: {steps: {use: {commandContains: 3.10.3.10}}}",
        f"{fails}, gates: {{test: false}},"
        " assert: {status: failed, steps: {test: {errorContains: 2 failed}}}",
        f"{fails}, gates: {{test: true, check: wait}}, assert: {{status: halted}}",
        "args: {pause: never}, gates: {check: wait}, assert: {status: completed}",
        pipeline=PIPELINE,
    )
    assert "warning" not in here.sq("test").stderr


def test_a_recording_keeps_what_was_printed(here, offline):
    run = offline(
        PIPELINE.partition("  - id: test")[0] + "  - {id: last, transform: $version}"
    )
    text = record_test(
        Program(Path(run.launch.source)), run.journal(), "a", "main.yaml"
    )
    check = '      use: {commandContains: "3.10\\n.3.10"}'
    assert "      use: completed" in text
    here.write(text.replace("      use: completed", check), "main.test.yaml")
    here.sq("test")


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        ("shell: bash", "shell: sh", "Check relaxed: `version` now runs in `sh`"),
        (", onExhaust: ask", "", "Gate removed: the checkpoint of `test`"),
        ("pause: always", "pause: never", "Check relaxed: `checkpoint` of `check`"),
    ],
)
def test_diff(here, old, new, risk):
    here.write(PIPELINE)
    here.write('pipelines = "."', ".squadron.toml")
    here.commit()
    here.edit(old, new)
    assert any(found.startswith(risk) for found in risks(here)), risks(here)


def test_viz(here):
    here.write(PIPELINE.replace("shell: bash", "shell: sh"))
    chart = here.sq("viz", "main.yaml").stdout
    for label in "version (sh)", "out of restarts", "checkpoint ${args.pause}":
        assert label in chart
