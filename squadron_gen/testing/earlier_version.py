"""The version of a project that `--against` names, which today's tests are run on."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from squadron_gen.analysis.diff.revisions import commit_of, repository_root
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, as_map
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.programs import Invalid, Program
from squadron_gen.testing.cases import Case, unknown_steps
from squadron_gen.testing.copies import ProjectCopy


class EarlierVersion:
    def __init__(self, revision: str, scratch: Path) -> None:
        project = Workspace(repository_root(Path.cwd()), os.environ)
        if not (commit := git.resolve(project, commit_of(project, revision))):
            raise UserError("this repository has no commit yet to compare with")
        self.revision, self.commit = revision, commit
        self.copy = ProjectCopy(scratch, commit)
        self._programs: dict[Path, Program] = {}

    def program_for(self, current: Program, cases: Sequence[Case]) -> Program:
        """Raises UserError if these cases cannot be run on it, fairly and safely."""
        if (path := current.pipeline.path) not in self._programs:
            self._programs[path] = self._compile(path)
        program = self._programs[path]
        for case in cases:
            program.bind(case.args)
            if unknown := unknown_steps(program.pipeline, case):
                raise UserError(
                    f'it needs the step "{unknown[0]}", and at {self.revision}'
                    f" {path} has none of that name"
                )
        return program

    def _compile(self, path: Path) -> Program:
        real = path.parent.resolve() / path.name
        if not real.is_relative_to(self.copy.project):
            raise UserError(f"{path} is outside this repository")
        earlier = self.copy.source / real.relative_to(self.copy.project)
        if not earlier.is_file():
            raise UserError(f"there is no {path} at {self.revision}")
        try:
            return Program(earlier)
        except Invalid as error:
            told = str(error).replace(f"{self.copy.source}/", f"{self.revision}:")
            raise UserError(f"{path} has errors at {self.revision}:\n{told}") from None

    def add_inputs(self, case: Case, now: ProjectCopy, root: Path) -> None:
        """Give a try the files that its arguments name, if they are newer than this version."""
        for text in _texts(case.args):
            name = os.path.normpath(now.folder / text)
            is_inside = not (os.path.isabs(name) or name.startswith(".."))
            source, target = now.root / name, root / name
            if is_inside and os.path.exists(source) and not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, target, symlinks=True)
                else:
                    shutil.copy2(source, target, follow_symlinks=False)


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for each in value if isinstance(value, list) else as_map(value).values():
        yield from _texts(each)
