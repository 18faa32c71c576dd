"""Write test results as JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from squadron_gen.testing.runner import CaseResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, suites: Mapping[Path, Sequence[CaseResult]]) -> None:
    everything = [result for results in suites.values() for result in results]
    root = ElementTree.Element("testsuites", _totals(everything))
    for file, results in suites.items():
        name = file.as_posix()
        suite = ElementTree.SubElement(root, "testsuite", _totals(results), name=name)
        for result in results:
            about = {"name": result.name, "time": f"{result.seconds:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", about, classname=name)
            if result.is_skipped:
                ElementTree.SubElement(case, "skipped", message="it needs --live")
            if result.problems:
                headline = result.problems[0].partition("\n")[0]
                failure = ElementTree.SubElement(case, "failure", message=headline)
                failure.text = "\n".join(result.problems)
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n', "utf-8")


def _totals(results: Sequence[CaseResult]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(bool(result.problems) for result in results)),
        "skipped": str(sum(result.is_skipped for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
