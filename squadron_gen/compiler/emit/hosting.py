"""Write the settings of `Run` that say how the run is hosted."""

from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import literal, long_text


def hosting_settings(write: Expressions) -> dict[str, str]:
    """Only what a run needs. Schedules and the like go to prefect.yaml instead."""
    unit, hosting = write.unit, write.pipeline.hosting
    deploy = hosting.get("deploy", {})
    git, repository = deploy.get("git", {}), deploy.get("repository", {})
    values = {
        "results": hosting.get("results"),
        "secrets": deploy.get("secrets") or None,
        "setup": deploy.get("setup") or None,
        **{f"git_{key}": git.get(key) for key in ("name", "email", "token")},
        "repository": repository.get("url"),
        "branch": repository.get("branch"),
        "save_work": repository.get("saveWork"),
    }
    options = {key: literal(v) for key, v in values.items() if v is not None}
    if signers := hosting.get("signers"):
        code = long_text(signers) if signers.count("\n") > 1 else literal(signers)
        options = {"signers": unit.constant("signers", code)} | options
    if not options:
        return {}
    call = f"{unit.use('Hosting')}({', '.join(keywords(options))})"
    return {"hosting": unit.constant("hosting", call)}
