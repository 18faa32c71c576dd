"""Compare the CPU time of 200 sandbox tests with that of importing Prefect.

Run it with the project's Python. The tests are those of `squadron init`'s templates,
repeated, so that their pipelines are compiled too.
"""

import compileall
import itertools
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

import squadron_gen
from squadron_gen.syntax import yaml12

PACKAGE = Path(squadron_gen.__file__).parent
TESTS, ROUNDS = 200, 5


def write_tests(folder: Path) -> None:
    files = sorted((PACKAGE / "starters").glob("*.test.yaml"))
    for number, file in enumerate(files):
        suite = yaml12.load(file.read_text())
        sandboxed = [test for test in suite["tests"] if "mode" not in test]
        share = len(range(number, TESTS, len(files)))
        repeated = itertools.islice(itertools.cycle(sandboxed), share)
        # Through JSON, or YAML would write the repeats as aliases.
        suite["tests"] = json.loads(json.dumps(list(repeated)))
        (folder / file.name).write_text(yaml.safe_dump(suite))
        shutil.copy(file.with_name(suite["pipeline"]), folder)


def cpu_seconds(folder: Path, *args: str) -> tuple[float, str]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, *args], cwd=folder, check=True, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), done.stderr


def main() -> None:
    compileall.compile_dir(PACKAGE, quiet=1)
    imports, tests = [], []
    with tempfile.TemporaryDirectory() as name:
        write_tests(folder := Path(name))
        for _ in range(ROUNDS):
            imports += cpu_seconds(folder, "-c", "from prefect import flow, task")[:1]
            seconds, report = cpu_seconds(folder, "-m", "squadron_gen", "test")
            assert report.endswith(f"\n{TESTS} passed\n"), report
            tests.append(seconds)
    base, ours = statistics.median(imports), statistics.median(tests)
    print(f"importing Prefect: {base:.2f} s")
    print(f"{TESTS} sandbox tests: {ours:.2f} s, {ours / base:.2f} times as long")


if __name__ == "__main__":
    main()
