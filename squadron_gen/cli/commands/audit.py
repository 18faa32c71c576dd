"""`squadron audit`."""

import json
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.common.files import write_file

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)

_RULES = """
"For this tree" in the report means that every file is the same as in the commit.
Anything else is "for ANOTHER tree", followed by the files that differ if this clone has
both trees. That may be harmless, as when only a review's own file or your uncommitted
notes differ.

Earlier rounds and withdrawn approvals are listed too. A step that was taken with
`resume --done` is "finished BY HAND", and has `byHand` in JSON. Each `--continue` and
`--done` is listed under "Help", with who gave it and who approved it. An answer on a
pull request is "verified by the forge". `--json` links to each review or comment, and
has every prompt in full.

Local and deployed runs are found alike. The `match` says how:

\b
  commit   The run made this commit, or a `run` step or an agent did so in
           its checkout.
  tree     It made another commit with the same files, as after a squash
           merge.
  trailer  The commit's message names it in `Squadron-Run:`, and nothing
           else matches. The commit may have been amended or rebased, and
           anyone can write that line.
  seen     It checked, reviewed, showed or left exactly these files, and
           somebody else committed them.

A squash onto a branch that has moved on has a new tree, which no run has seen. Only its
trailer can lead to the run.

The commits of a `run` step are read from git's reflog. So a commit that you make in the
same checkout during that step counts too. So does a commit with the run's trailer that
you amend while steps are running.

When a run stops or waits, it adds one Prefect artifact for each of its trees, with a
key that starts with `audit-`. So a search reads only the runs that match, and at most
ten for each kind of match.

`audit` still answers after `squadron gc`, with hashes in place of prompts, commands and
questions. Prefect Cloud removes runs and artifacts after your plan's retention period,
so export what you have to keep.
"""


@click.command("audit", epilog=_RULES)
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
    help="With --verify: the keys to trust. By default the signers file that the"
    " statement names, as the default branch has it.",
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
