"""Start a new run of a compiled pipeline, in any of the ways that `run` has."""

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from squadron_gen.cli.options import Controls, connected
from squadron_gen.common.errors import UserError
from squadron_gen.common.identity import user_identity
from squadron_gen.common.values import JsonMap
from squadron_gen.compiler import model
from squadron_gen.project.programs import Program

if TYPE_CHECKING:
    from squadron_gen.runtime.journal.launch import Launch


class NewRun(NamedTuple):
    """Each method returns the exit code, and imports Prefect only after its checks."""

    program: Program
    args: JsonMap
    cwd: str
    controls: Controls
    cwd_is_given: bool = False
    model: str | None = None
    passed_over: Sequence[str] = ()
    until: str | None = None

    def start(self) -> int:
        blocks = self._check_requirements()
        # Importing Prefect makes many objects and no garbage worth looking for.
        gc.disable()
        with connected() as connection:
            from squadron_gen.cli import driving
            from squadron_gen.runs.driver import create_run
            from squadron_gen.runs.runnables import from_program
            from squadron_gen.runtime.journal.prefect_blocks import load_secret
            from squadron_gen.runtime.task.masking import with_stored_arguments

            gc.freeze()
            gc.enable()
            for block in blocks:
                load_secret(block)
            launch = with_stored_arguments(self._launch())
            runnable = from_program(self.program, launch.args, self.cwd)
            run = create_run(connection, runnable, launch)
            if self.controls.verbose:
                click.echo(f"Run {run.id}", err=True)
            return driving.start(connection, run, runnable, self.controls)

    def start_deployed(self) -> int:
        from squadron_gen.cli.driving import follow
        from squadron_gen.deploy.inventory import predates_worker_check
        from squadron_gen.deploy.registration import find_deployment
        from squadron_gen.runs.remote import Follower, create_deployed_run
        from squadron_gen.runtime.task.masking import (
            credentials_to_store,
            with_stored_arguments,
        )

        args = self.program.deploy.get("args", {}) | self.args
        self.program.bind(args)  # A mistake is told before the server is asked.
        launch = self._replace(args=args, cwd="")._launch()
        with connected() as connection:
            client = connection.client
            deployment = find_deployment(client, self.program)
            if predates_worker_check(deployment) and credentials_to_store(args):
                raise UserError(
                    f'an earlier release deployed "{deployment.name}", and its workers'
                    " cannot be sent a key as an argument. Upgrade them, and then run"
                    " `squadron compile` and `squadron deploy`"
                )
            launch = with_stored_arguments(launch)
            parameters, key = self.program.bind(launch.args), self.controls.key
            run = create_deployed_run(client, deployment.id, parameters, launch, key)
            controls = self.controls._replace(accept_changes=False, force=False)
            return follow(run, Follower.follow, controls)

    def start_prompt_only(self) -> int:
        from squadron_gen.cli.requirements import check_names

        check_names(self.program.pipeline, self.args, Path(self.cwd), self.model)
        from squadron_gen.cli.prompt_only import begin

        return begin(self.program, self._launch())

    def test(self) -> int:
        """As a test in integration mode that has no mocks."""
        if "signers" in self.program.pipeline.hosting:
            raise UserError(
                "--test would run commands past gates that need a signature"
            )
        from squadron_gen.cli.output.results import print_outcome
        from squadron_gen.cli.output.terminal import Progress
        from squadron_gen.testing.case_runner import CaseRunner
        from squadron_gen.testing.cases import Case

        case = Case("", "integration", self.args, {}, {})
        with Progress(verbose=self.controls.verbose) as progress:
            outcome = CaseRunner(self.program, case, self._launch(), progress).run()
        return print_outcome(outcome, self.controls.as_json)

    def dry_run(self) -> int:
        from squadron_gen.cli.output.plans import plan
        from squadron_gen.cli.output.results import print_outcome
        from squadron_gen.cli.output.terminal import Progress, printable
        from squadron_gen.runs.dry import dry_run

        steps = model.walk((pipeline := self.program.pipeline).steps)
        if any(model.subtasks_of(s.action) or model.rounds_of(s) for s in steps):
            click.echo(printable(plan(pipeline, self.args)), err=True)
        with Progress(verbose=self.controls.verbose, show_results=True) as progress:
            outcome = dry_run(self.program, self._launch(), progress)
        return print_outcome(outcome, self.controls.as_json)

    def _check_requirements(self) -> list[str]:
        from squadron_gen.hooks.manifest import load_bindings

        load_bindings(cwd := Path(self.cwd))
        members = model.family(pipeline := self.program.pipeline)
        if not any(m.secrets or model.has_agents_or_subtasks(m) for m in members):
            return []
        # Only now, so that a pipeline of commands does not load the agents.
        from squadron_gen.cli.requirements import check_requirements

        return check_requirements(pipeline, self.args, cwd, self.model)

    def _launch(self) -> "Launch":
        from squadron_gen.runtime.journal.launch import Launch

        identity = user_identity()
        return Launch(
            pipeline=self.program.pipeline.name,
            source=str(self.program.pipeline.path.absolute()),
            args=self.args,
            cwd=self.cwd,
            cwd_is_given=self.cwd_is_given,
            started_in=os.getcwd(),
            initiator=self.controls.name or identity,
            identity=identity,
            model=self.model,
            passed_over=list(self.passed_over),
            until=self.until,
        )


def folder_to_run_in(pipeline: model.Pipeline, args: JsonMap, cwd: str) -> str:
    if not any(map(model.has_agents_or_subtasks, model.family(pipeline))):
        return cwd
    from squadron_gen.analysis.requirements.repository import working_folder

    return announce_folder(working_folder(pipeline, args, Path(cwd)), cwd)


def announce_folder(folder: Path, cwd: str) -> str:
    if folder != Path(cwd):
        click.echo(f"Working in {folder}, which has the project's documents.", err=True)
    return str(folder)


def check_key(pipeline: model.Pipeline, controls: Controls) -> None:
    """Check that whoever starts the run can be told from its approvers."""
    name, key, signers = controls.name, controls.key, pipeline.hosting.get("signers")
    if key and not signers:
        raise UserError(
            f'{pipeline.path} has no "signers", so --key would prove nothing'
        )
    if signers and key and name:
        from squadron_gen.runtime.approvals.trust import check_starter

        if not check_starter(signers, name, key):
            raise UserError(f'the signers file does not list {key} for "{name}"')
    elif signers:
        for each in model.family(pipeline):
            for step in filter(_forbids_self_approval, model.walk(each.steps)):
                raise UserError(
                    f'"{step.id}" forbids self-approval, so the run needs proof of who'
                    " started it; add --as NAME --key FILE"
                )


def _forbids_self_approval(step: model.StepNode) -> bool:
    options = step.action.options if isinstance(step.action, model.GateNode) else {}
    allowed = options.get("allow_self_approval")
    if isinstance(allowed, model.Const):
        return not allowed.value
    confirms = (each.tool.confirm for each in model.grants_of(step) if each.tool)
    return any(not c.get("allow_self_approval", True) for c in confirms if c)
