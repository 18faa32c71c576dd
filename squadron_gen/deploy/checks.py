"""Check, before anything is registered, that a worker will have all that it needs."""

import shlex
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.deploy.entries import wheels
from squadron_gen.deploy.portability import check_portable
from squadron_gen.deploy.required_files import required_files
from squadron_gen.deploy.sources import (
    DirectorySource,
    GitSource,
    is_in_inner_repository,
    relative,
    uncommitted,
)
from squadron_gen.project.programs import Program


def check(
    program: Program, module: Path, source: DirectorySource | GitSource
) -> list[str]:
    """Refuse what a worker would surely lack. Returns warnings of what it might."""
    check_portable(program)
    packages = [Path(wheel) for wheel in wheels(program)]
    for wheel in packages:
        if not wheel.is_file():
            folder = shlex.quote(str(wheel.parent))
            raise UserError(
                f"{program.pipeline.path} lists the package {wheel}, which is not here;"
                f" build it with `pip wheel --no-deps --wheel-dir {folder} SOURCE`"
            )
    if isinstance(source, DirectorySource):
        return []
    # Another repository inside this one is for a step, or `setup`, to fetch.
    files = [
        each._replace(is_sure=each.is_sure and not is_in_inner_repository(each.path))
        for each in required_files(program)
    ]
    sure = [Path(relative(path)) for path in (module, *packages)]
    sure += [each.path for each in files if each.is_sure]
    if lacking := uncommitted(sure):
        raise UserError("\n".join(_lacks(*each) for each in lacking.items()))
    doubtful = uncommitted(each.path for each in files if not each.is_sure)
    # What git ignores is left out on purpose, and `setup` may well make it.
    return [
        f"a run may read {name}, which a worker's clone would not have as it is here"
        for name, is_ignored in doubtful.items()
        if not is_ignored
    ]


def _lacks(name: str, is_ignored: bool) -> str:
    advice = "git ignores it, so add it with -f" if is_ignored else "commit it"
    return f"a worker's clone would not have {name} as it is here; {advice}, and push"
