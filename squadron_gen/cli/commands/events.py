"""`squadron events`, with `list` and `fire`."""

import os
from pathlib import Path

import click

from squadron_gen.common.errors import UserError


@click.group("events")
def command() -> None:
    """List or fire the actions that events.yaml binds.

    That file is project-documents/user/events.yaml, or else
    ~/.config/squadron/events.yaml. The two are never merged. In either place, events.yml
    is read if there is no events.yaml. An error in it stops a run before its first step.
    """


@command.command("list")
def list_bindings() -> None:
    """Show each event's actions, in the order in which they run."""
    from squadron_gen.hooks.contract import EventType
    from squadron_gen.hooks.manifest import load_bindings

    bindings = load_bindings(Path())
    for event in EventType:
        bound = [binding for binding in bindings if binding.event == event]
        click.echo(f"{event}:" if bound else f"{event}: none")
        for binding in bound:
            click.echo(f"  {binding.action.name} ({binding.source or 'built in'})")


@command.command("fire")
@click.argument("event", type=click.Choice(["commit"]))
@click.argument("paths", nargs=-1, type=click.Path())
def fire_event(event: str, paths: tuple[str, ...]) -> int:
    """Run every commit action on PATHS, or on the staged files.

    Exit codes: 0 all passed, 1 one failed, 2 events.yaml has errors.
    """
    from squadron_gen.hooks.contract import CommitContext, EventType
    from squadron_gen.hooks.manifest import load_bindings
    from squadron_gen.hooks.plugins import run_binding

    try:
        bindings = [each for each in load_bindings(Path()) if each.event == event]
    except UserError as error:
        click.echo(error.shown(), err=True)
        return 2
    context = CommitContext(EventType.COMMIT, os.getcwd(), {}, paths or _staged())
    failed = False
    for binding in bindings:
        result = run_binding(binding, context)
        failed |= not result.success
        line = f"✓ {binding.action.name}" if result.success else f"✗ {result.error}"
        click.echo(line, err=True)
    return int(failed)


def _staged() -> tuple[str, ...]:
    from squadron_gen.lifecycle import git
    from squadron_gen.lifecycle.workspace import Workspace

    if not git.is_repository(workspace := Workspace(Path.cwd(), os.environ)):
        raise UserError(
            "this is not a git repository, so nothing is staged; name the paths"
        )
    options = ("--cached", "--name-only", "--relative", "--diff-filter=d", "-z")
    return tuple(git.git(workspace, "diff", *options).split("\0")[:-1])
