"""A flow of the user's own that calls a generated flow."""

import subprocess
import sys

from squadron_gen.server.files import ServerFiles

PARENT = """
from prefect import flow
from generated.asks import asks
from generated.plain import plain
from generated.troubled import troubled

@flow
def parent():
    for child in (plain, asks, troubled):
        try:
            print(child().output)
        except Exception as error:
            print(error)

print(parent(return_state=True).name)
"""
RUNS_OUT = "restart: {step: try, when: $try.exitCode == 0, maxRestarts: 1}"
STEPS = {
    "plain": "[{id: a, run: echo done}]",
    "asks": "[{id: a, run: touch began}, {id: ok, gate: Go?}]",
    "troubled": f"[{{id: try, run: echo, {RUNS_OUT}}}, {{id: b, run: echo, ships: true}}]",
}


def test_it_is_never_left_running_for_a_question(project, api):
    for name, steps in STEPS.items():
        project.write(f"name: {name}\nsteps: {steps}", f"{name}.yaml")
    project.sq("compile", *(f"{name}.yaml" for name in STEPS))
    own = {
        "PREFECT_API_URL": str(api.base_url),
        "PREFECT_API_AUTH_STRING": ServerFiles().password(),
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", PARENT],
        cwd=project.folder,
        env=project.env | own,
        text=True,
    )
    plain, asks, troubled, state = printed.splitlines()
    assert (plain, state) == ("done", "Completed")
    assert "asks a person" in asks and not (project / "began").exists()
    assert "has to wait for a person" in troubled and "run_pipeline" in troubled
