"""A plain step can be followed through few files of the runtime."""

import subprocess
import sys

# Runs the command line, and prints each file of the runtime in which a function is
# called, by any thread, between the call of `run.step` and its return. The heartbeat and
# the look for answers go by the clock, and are no part of a step.
TRACED = """
import sys, threading
from squadron_gen.cli import main

entered, steps = set(), []

def trace(frame, event, arg):
    code = frame.f_code
    _, in_runtime, name = code.co_filename.partition("/squadron_gen/runtime/")
    if not in_runtime:
        return
    is_step = code.co_qualname == "CoreRun.step"
    if is_step and event == "call":
        steps.append(frame)
    elif is_step and event == "return":
        steps.pop()
        print(*sorted(entered), sep="\\n", file=open("entered", "w"), flush=True)
    elif steps and event == "call" and not is_on_a_timer(frame):
        entered.add(name)

def is_on_a_timer(frame):
    while frame and frame.f_code.co_qualname not in ("DriverClaim._watch", "run_once"):
        frame = frame.f_back
    return frame

sys.setprofile(trace)
threading.setprofile(trace)
main()
"""


def test_one_echo_enters_at_most_24_files_of_the_runtime(project):
    project.write("name: one\nsteps:\n  - {id: greet, run: echo hello}\n")
    command = [sys.executable, "-c", TRACED, "run", "main.yaml"]
    subprocess.run(command, cwd=project.folder, env=project.env, check=True)
    entered = project.lines("entered")
    assert {"steps/leaf.py", "task/shell.py", "journal/journal.py"} <= set(entered)
    assert len(entered) <= 24, entered
