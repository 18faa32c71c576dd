"""Write the settings of `Run` that say how the run is hosted."""

from squadron_gen.common.values import JsonMap
from squadron_gen.compiler.caps import caps_of, states_caps
from squadron_gen.compiler.emit.expressions import Expressions, keywords
from squadron_gen.compiler.emit.literals import literal, long_text
from squadron_gen.compiler.frontend.forge_steps import forge_of
from squadron_gen.compiler.model import DeployBlock
from squadron_gen.compiler.untrusted import has_sources


def hosting_settings(write: Expressions) -> dict[str, str]:
    """Only what a run needs. Schedules and the like go to prefect.yaml instead."""
    unit, hosting = write.unit, write.pipeline.hosting
    deploy = hosting.get("deploy", {})
    options = _of_workers(deploy, write)
    if results := hosting.get("results"):
        options = {"results": literal(results)} | options
    if signers := hosting.get("signers"):
        code = long_text(signers) if signers.count("\n") > 1 else literal(signers)
        options = {"signers": unit.constant("signers", code)} | options
    if unit.exposures:
        stated = ({k: v for k, v in vars(e).items() if v} for e in unit.exposures)
        listed = ", ".join(write.instance("Exposure", each) for each in stated)
        options = {"exposures": f"[{listed}]"} | options
    options = {key: literal(v) for key, v in unit.steered.items() if v} | options
    if has_sources(write.pipeline):
        options = {"has_untrusted_text": literal(True)} | options
    if (forge := forge_of(write.pipeline)) is not None:
        options = {"forge": write.instance("Forge", forge)} | options
    others = {
        n: _of_workers(e, write) for n, e in deploy.get("environments", {}).items()
    }
    if others:
        pairs = (f"{literal(n)}: {_call(each, write)}" for n, each in others.items())
        options = options | {"environments": f"{{{', '.join(pairs)}}}"}
    return (
        {"hosting": unit.constant("hosting", _call(options, write))} if options else {}
    )


def _of_workers(deploy: DeployBlock, write: Expressions) -> dict[str, str]:
    git, repository = deploy.get("git", {}), deploy.get("repository", {})
    values = {
        "secrets": deploy.get("secrets") or None,
        "setup": deploy.get("setup") or None,
        **{f"git_{key}": git.get(key) for key in ("name", "email", "token")},
        "repository": repository.get("url"),
        "branch": repository.get("branch"),
        "save_work": repository.get("saveWork"),
        "resume_on_crash": deploy.get("resumeOnCrash") or None,
    }
    options = {key: literal(v) for key, v in values.items() if v is not None}
    if states_caps(deploy) and (caps := caps_of(write.pipeline, deploy)):
        limits: JsonMap = {"usd": caps.usd, "per": caps.per} if caps.usd else {}
        limits |= {"max_waiting": caps.max_waiting} if caps.max_waiting else {}
        options["caps"] = write.instance("Caps", limits)
    return options


def _call(options: dict[str, str], write: Expressions) -> str:
    return f"{write.unit.use('Hosting')}({', '.join(keywords(options))})"
