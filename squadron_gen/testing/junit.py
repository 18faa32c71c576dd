"""Write test results as JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from squadron_gen.testing.trials import Trial

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, suites: Mapping[Path, Sequence[Trial]]) -> None:
    everything = [trial for trials in suites.values() for trial in trials]
    root = ElementTree.Element("testsuites", _totals(everything))
    for file, trials in suites.items():
        name = file.as_posix()
        suite = ElementTree.SubElement(root, "testsuite", _totals(trials), name=name)
        for trial in trials:
            about = {"name": trial.name, "time": f"{trial.seconds:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", about, classname=name)
            if trial.problems:
                headline = trial.problems[0].partition("\n")[0]
                failure = ElementTree.SubElement(case, "failure", message=headline)
                failure.text = "\n".join(trial.problems)
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n', "utf-8")


def _totals(trials: Sequence[Trial]) -> dict[str, str]:
    return {
        "tests": str(len(trials)),
        "failures": str(sum(bool(trial.problems) for trial in trials)),
        "time": f"{sum(trial.seconds for trial in trials):.3f}",
    }
