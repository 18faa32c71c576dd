"""`squadron audit`."""

import json
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.common.files import write_file

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("audit")
@click.argument("commit", required=False)
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the report to this file, as an in-toto Statement with no prompts.",
)
@click.option(
    "--verify",
    type=_EXISTING,
    help="Check an exported file against the repository and the signers, with no server.",
)
@click.option(
    "--signers",
    type=_EXISTING,
    help="With --verify: the keys to trust. By default the pipeline's signers file, as"
    " the default branch has it.",
)
@options.json_option
def command(
    commit: str | None,
    export: Path | None,
    verify: Path | None,
    signers: Path | None,
    as_json: bool,
) -> int:
    """Show the run behind COMMIT: its agents, checks, reviews and approvals.

    COMMIT is HEAD by default. With --verify it is the one that the file names. The exit
    code is 1 if no run is found, or the file does not verify.
    """
    if verify and export:
        raise click.UsageError("--verify and --export do not go together.")
    if signers and not verify:
        raise click.UsageError("--signers goes with --verify FILE.")
    from squadron_gen.cli.output.audit_views import print_audit, print_verification
    from squadron_gen.cli.output.results import print_json
    from squadron_gen.runs.audit import statements
    from squadron_gen.runs.audit.commits import find_commit, open_repository

    repository = open_repository(Path.cwd())
    if verify:
        found = statements.verify(repository, verify, commit, signers)
        (print_json if as_json else print_verification)(found.to_json())
        return 1 if found.faults else 0
    audited = find_commit(repository, commit or "HEAD")
    with options.connected() as connection:
        from squadron_gen.runs.audit.report import audit

        report = audit(connection.client, audited)
    if export:
        write_file(export, json.dumps(statements.statement_of(report), indent=2) + "\n")
    (print_json if as_json else print_audit)(report)
    return 0
