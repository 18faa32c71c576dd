"""What a pipeline says of where its runs are hosted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from squadron_gen.common.caps import Caps
from squadron_gen.common.errors import UserError
from squadron_gen.common.exposure import Exposure
from squadron_gen.forge.settings import Forge
from squadron_gen.lifecycle.git.pushing import TOKEN
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.environment import StepEnvironment

# A worker hands these to its flows. With them a step could read every Secret block.
_WITHHELD = {"PREFECT_API_KEY": "", "PREFECT_API_AUTH_STRING": ""}


@dataclass(frozen=True, kw_only=True)
class Hosting:
    """The settings that a run needs from `deploy`, `forge`, `signers` and `results`."""

    # The text of an OpenSSH allowed-signers file.
    signers: str = ""
    # A storage block, as TYPE/NAME.
    results: str | None = None
    forge: Forge | None = None
    # Whether the pipeline lets an outsider's text in.
    has_untrusted_text: bool = False
    exposures: Sequence[Exposure] = ()
    # By source, the agents that its text reaches, and the steps whose files it does.
    steered_agents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    steered_writers: Mapping[str, Sequence[str]] = field(default_factory=dict)

    # The rest is for deployed runs alone. Secrets and the token name Secret blocks.
    secrets: Mapping[str, str] = field(default_factory=dict)
    setup: Sequence[str] = ()
    git_name: str | None = None
    git_email: str | None = None
    git_token: str | None = None
    repository: str | None = None
    branch: str | None = None
    save_work: bool = True
    resume_on_crash: int = 0
    # Those in the deployment's tag come first, since they are the newest.
    caps: Caps | None = None
    # By name, what stands in place of that rest in each environment.
    environments: Mapping[str, "Hosting"] = field(default_factory=dict)


def in_environment(hosting: Hosting, journal: Journal) -> Hosting:
    """As it is for the deployment that the run belongs to."""
    deployed = journal.get(Records.DEPLOYED, 1)
    name = deployed.get("environment") if deployed else None
    if not name:
        return hosting
    if name not in hosting.environments:
        raise UserError(f'this run is of the environment "{name}", which is gone')
    own = replace(hosting.environments[name], environments=hosting.environments)
    own = replace(
        own, has_untrusted_text=hosting.has_untrusted_text, exposures=hosting.exposures
    )
    return replace(
        own, signers=hosting.signers, results=hosting.results, forge=hosting.forge
    )


def with_hosting(
    step_env: StepEnvironment, hosting: Hosting, journal: Journal
) -> StepEnvironment:
    """The environment with the forge, and in a deployed run with what a worker lacks."""
    step_env = replace(
        step_env,
        has_untrusted_text=hosting.has_untrusted_text,
        exposures=tuple(hosting.exposures),
        steered_agents=hosting.steered_agents,
        steered_writers=hosting.steered_writers,
    )
    if forge := hosting.forge:
        block = {forge.variable: forge.token_block} if forge.token_block else {}
        masked = (*step_env.masked, forge.variable)
        step_env = replace(step_env, forge=forge, masked=masked, secrets=block)
    if not journal.get(Records.DEPLOYED, 1):
        return step_env
    hosting = in_environment(hosting, journal)
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", hosting.git_name), ("EMAIL", hosting.git_email))
        if value
    }
    token = {TOKEN: hosting.git_token} if hosting.git_token else {}
    secrets = {**step_env.secrets, **hosting.secrets, **token}
    return replace(step_env, layers=(_WITHHELD | identity,), secrets=secrets)
