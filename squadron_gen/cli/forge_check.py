"""Ask the forge what a pipeline's token may do, for `doctor`."""

from collections.abc import Mapping
from pathlib import Path

import click

from squadron_gen.analysis.requirements.forge import ForgeUse, forge_use
from squadron_gen.cli import options
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.compiler.model import Pipeline
from squadron_gen.forge.access import Finding, check_access
from squadron_gen.forge.connecting import connect
from squadron_gen.forge.rest import Patience

_PATIENCE = Patience(seconds=1)


def check_forge(pipeline: Pipeline, args: Mapping[str, Json], cwd: Path) -> list[bool]:
    """Print a line for each thing that its steps need, and return whether each works."""
    use = forge_use(pipeline, args, cwd)
    if not (use and use.token.present):
        return []
    try:
        with connect(use.location(), token_of(use), _PATIENCE) as client:
            findings = list(check_access(client, use.kinds))
    except UserError as error:
        findings = [Finding("the forge", str(error))]
    for what, fault in findings:
        click.echo(f"✗ {what}: {fault}" if fault else f"✓ {what}")
    return [not finding.fault for finding in findings]


def token_of(use: ForgeUse) -> str:
    if not (block := use.forge.token_block):
        return use.here.env[use.forge.variable].strip()
    with options.connected():
        from squadron_gen.runtime.journal.prefect_blocks import load_secret

        return load_secret(block).strip()
