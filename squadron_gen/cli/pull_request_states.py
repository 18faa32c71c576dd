"""Ask the forge what became of the runs' pull requests, for `costs`.

Only a pipeline's own file says where a token may go. No address in a run's records does.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from squadron_gen.analysis.requirements.forge import ForgeUse, forge_use
from squadron_gen.cli.forge_check import token_of
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.common.folders import root_of
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.forge.connecting import connect
from squadron_gen.forge.rest import ForgeError, Patience, Unavailable
from squadron_gen.forge.settings import Location
from squadron_gen.project.discovery import files_under
from squadron_gen.runs.outcomes import UNKNOWN, Outcomes, ProposedWork
from squadron_gen.syntax.diagnostics import Report

_PATIENCE = Patience(seconds=10)


def find_outcomes(outcomes: Outcomes, cwd: Path) -> str | None:
    """Fill in those that no run knows. Returns what to say of any that stay unknown."""

    def unknown() -> list[ProposedWork]:
        return [each for each in outcomes.pulls.values() if each.outcome == UNKNOWN]

    cause = "no pipeline in this project names their forge"
    tried = set()
    for use in _forges(outcomes, cwd) if unknown() else ():
        url = use.forge.base_url(os.environ)
        pulls = [each for each in unknown() if each.url.startswith(f"{url}/")]
        if not pulls or (use.forge, use.here.home) in tried:
            continue
        tried.add((use.forge, use.here.home))
        try:
            cause = _ask(use, url, pulls) or cause
        except UserError as error:
            cause = str(error)
        if not unknown():
            break
    if not (count := len(unknown())):
        return None
    return f"the outcome of {count} pull request{'s' * (count > 1)} is unknown: {cause}"


def _forges(outcomes: Outcomes, cwd: Path) -> Iterator[ForgeUse]:
    root = root_of(cwd)
    in_project = files_under(root) if root else ()
    for path in (*map(Path, sorted(outcomes.sources)), *in_project):
        if not (is_pipeline_name(path.name) and os.path.isfile(path)):
            continue
        pipeline = load_pipeline(path, Report())
        if pipeline and (use := forge_use(pipeline, {}, cwd)):
            yield use


def _ask(use: ForgeUse, url: str, pulls: list[ProposedWork]) -> str | None:
    """Returns why one of them could not be read, if one could not."""
    if not use.token.present:
        return f"the forge's token is missing; set {use.forge.variable}"
    token, fault = token_of(use), None
    for repository in sorted({each.repository for each in pulls}):
        location = Location(use.forge.kind, url, repository)
        with connect(location, token, _PATIENCE) as client:
            for pull in (each for each in pulls if each.repository == repository):
                try:
                    pull.outcome = client.pull_request(pull.number).state
                except Unavailable:
                    raise
                except ForgeError as error:
                    fault = str(error)
    return fault
