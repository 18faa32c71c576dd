"""Check, before a run, the templates, slices and repository that its steps name."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from squadron_gen.analysis.static_values import (
    LATER,
    OnlyAtRunTime,
    StaticValues,
    walk_statically,
)
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import ABSENT, Json, as_map, as_text
from squadron_gen.compiler import model
from squadron_gen.lifecycle import phases, templates
from squadron_gen.lifecycle.documents import project, slices, sources
from squadron_gen.lifecycle.git import commits, slice_branches
from squadron_gen.lifecycle.reviews import reviewing, verdicts
from squadron_gen.lifecycle.workspace import Workspace

_FIRST_DOCUMENT_PHASE, _PLAN_PHASE = 2, 3
_DEFAULT = model.Const("default")


class RepositoryCheck:
    """Meets the subtasks of one run in written order.

    Without `documents`, only what the pipeline itself could get wrong is checked.
    """

    def __init__(
        self, pipeline: model.Pipeline, args: Mapping[str, Json], *, documents: bool
    ) -> None:
        self._undeclared = {n: v for n, v in args.items() if n not in pipeline.params}
        self._has_plans = self._has_repository = documents

    def allow_for_new_files(self) -> None:
        """A command may write a plan or make the repository, or a step work elsewhere."""
        self._has_plans = self._has_repository = False

    def fault(
        self, subtask: model.Subtask, here: StaticValues
    ) -> tuple[str, str] | None:
        """What the subtask lacks and why, as far as can be told before the run."""
        what = "a usable template or slice"
        kind, workspace = subtask.kind, Workspace(here.folder, here.env)
        try:
            needs_no_slice = kind in (ActionKind.COMMIT, ActionKind.PULL_REQUEST)
            if self._has_repository and needs_no_slice:
                what = "a git repository"
                commits.require_repository(workspace)
            elif (
                self._has_repository
                and (Trait.COMMITS | Trait.CHECKS_BRANCH) in kind.traits
            ):
                what = "a branch to merge slices into"
                slice_branches.target_of(workspace)
            with suppress(OnlyAtRunTime):
                self.check(subtask, here)
        except UserError as error:
            return what, str(error)
        return None

    def check(self, subtask: model.Subtask, here: StaticValues) -> None:
        options, workspace = subtask.options, Workspace(here.folder, here.env)
        if subtask.kind is ActionKind.PHASE:
            number, had_plans = int(here.text(subtask.arguments[0])), self._has_plans
            self._has_plans &= number != _PLAN_PHASE
            if had_plans:
                slice = "".join(map(here.text, subtask.arguments[1:]))
                phases.check_phase(workspace, number, slice)
        elif subtask.kind is ActionKind.SOURCE and self._has_plans:
            sources.list_items(workspace, *map(here.text, subtask.arguments))
        elif subtask.kind is ActionKind.SUMMARY:
            name = here.text(options.get("template", _DEFAULT))
            templates.compaction_template(here.folder, name)
        elif subtask.kind is ActionKind.REVIEW:
            name = here.text(subtask.arguments[0])
            found = templates.review_template(here.folder, name)
            judge = as_map(here.value(options.get("judge")))
            if found.thresholds:
                templates.with_floors(found.thresholds, judge)
            if self._has_plans:
                apart = ("model", "fallback", "judge")
                own = {k: here.value(v) for k, v in options.items() if k not in apart}
                inputs = self._undeclared | as_map(own.pop("inputs", None)) | own
                reviewing.check_review(workspace, name, inputs, judge)


def fault_of_rounds(rounds: model.RoundLimits, here: StaticValues) -> str | None:
    """Why the params that a loop takes its limits from will not do."""
    words = (
        None if isinstance(each, model.RoundTest) else each
        for each in (rounds.most, rounds.until, rounds.accept_if)
    )
    most, *conditions = limits = [
        each if isinstance(each, int | str | None) else here.known(each)
        for each in words
    ]
    try:
        if not any(each is ABSENT or each is LATER for each in limits):
            texts = (each if each is None else as_text(each) for each in conditions)
            verdicts.check_rounds(as_text(most), *texts)
    except UserError as error:
        return str(error)
    return None


def fault_of_scores(fan_out: model.Loop, here: StaticValues) -> str | None:
    """Why a reducer that needs scores would get none."""
    word = fan_out.fan_in
    reducer = here.known(word) if isinstance(word, model.Text) else word
    steps = list(model.walk(fan_out.steps))
    if reducer not in ("best_score", "median_score") or any(
        isinstance(step.action, model.Call) for step in steps
    ):
        return None
    used = [
        review_template_of(subtask, here, here.folder_of(step))
        for step in steps
        for subtask in model.subtasks_of(step.action)
        if subtask.kind is ActionKind.REVIEW
    ]
    unscored = [each.name for each in used if each and not each.thresholds]
    if not used or len(unscored) < len(used):
        return None
    return f'{reducer} needs a score, and the template "{unscored[0]}" has no "judge"'


def review_template_of(
    subtask: model.Subtask, here: StaticValues, folder: Path
) -> templates.ReviewTemplate | None:
    """The review template that the subtask uses, if it has one that can be found now."""
    find = partial(templates.review_template, folder, user_settings=here.user_settings)
    with suppress(OnlyAtRunTime, UserError):
        if subtask.kind is ActionKind.FINDINGS_ADDRESSED:
            return find("judge.findings-addressed")
        if subtask.kind is ActionKind.REVIEW:
            return find(here.text(subtask.arguments[0]))
    return None


def summary_template_of(subtask: model.Subtask, here: StaticValues) -> str | None:
    """The name of the template that the subtask summarises by, if it does."""
    setting = partial(get_setting, cwd=here.folder, user_settings=here.user_settings)
    if subtask.kind is ActionKind.SUMMARY:
        return as_text(here.known(subtask.options.get("template", _DEFAULT)))
    if subtask.kind is ActionKind.COMPACT and not setting("compact.instructions"):
        return as_text(setting("compact.template")) or "default"
    return None


def working_folder(
    pipeline: model.Pipeline, args: Mapping[str, Json], cwd: Path
) -> Path:
    """`cwd`, unless the plan or slice that the steps name is only in a folder above."""
    if "cwd" in pipeline.options:
        return cwd
    return project.project_folder(cwd, partial(_find_documents, pipeline, args))


def _find_documents(
    pipeline: model.Pipeline, args: Mapping[str, Json], cwd: Path
) -> None:
    repository = RepositoryCheck(pipeline, args, documents=True)
    for step, here in walk_statically(pipeline, args, cwd):
        workspace = Workspace(cwd, here.env)
        if isinstance(step, model.Pipeline) or here.is_moved or here.folder != cwd:
            continue
        for subtask in (
            () if slices.uses_cf(workspace) else model.subtasks_of(step.action)
        ):
            with suppress(OnlyAtRunTime):
                kind, arguments = subtask.kind, subtask.arguments
                phase = kind is ActionKind.PHASE and here.value(arguments[0])
                if phase == _FIRST_DOCUMENT_PHASE:
                    return  # It starts the documents that the later steps read.
                if phase == _PLAN_PHASE:
                    phases.prepare_phase(
                        workspace, _PLAN_PHASE, here.text(arguments[1])
                    )
                if kind.has(Trait.SWITCHES):
                    slices.find_slice(workspace, here.text(arguments[0]))
                repository.check(subtask, here)
