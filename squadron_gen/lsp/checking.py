"""Run the compiler on a file, with the editor's unsaved texts in place of the disk's."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.policy.enforcement import check_policy, check_untrusted
from squadron_gen.analysis.policy.rules import read_policy
from squadron_gen.compiler.loading import LoadedFile, inspect_pipeline
from squadron_gen.lsp.file_kinds import Kind
from squadron_gen.syntax.comments import check_comments
from squadron_gen.syntax.diagnostics import Diagnostic, Report, Source, Span
from squadron_gen.syntax.document import read_document, unsaved_texts
from squadron_gen.syntax.schema import check_schema


class CheckResult(NamedTuple):
    """What checking one file came to. `inputs` are all the files that it asked for."""

    path: Path
    kind: Kind
    diagnostics: list[Diagnostic]
    files: list[LoadedFile]
    inputs: set[Path]


def check_file(path: Path, kind: Kind, texts: Mapping[Path, str]) -> CheckResult:
    report, files = Report(), list[LoadedFile]()
    with unsaved_texts(texts) as inputs:
        try:
            if kind == "pipeline":
                pipeline, files = inspect_pipeline(path, report)
                if pipeline:
                    check_untrusted(pipeline, report)
                    check_policy(pipeline, report)
            elif kind == "policy":
                read_policy(path, report)
            elif document := read_document(path, report, None):
                check_schema(document, kind, report)
                check_comments(document, report)
        except Exception as error:
            # Old diagnostics must not stay on the screen as if they were current.
            logging.getLogger(__name__).exception("cannot check %s", path)
            message = f"the check stopped early: {error!r}"
            hint = "this is a bug in squadron; the editor's log has the details"
            report.error(Span(Source(path, ""), 0, 0), message, hint)
    return CheckResult(path, kind, report.sorted(), files, inputs)
