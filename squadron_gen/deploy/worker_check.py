"""A pull step that turns away a worker whose squadron-gen is too old for a deployment.

Deployments store its name. A release from before it fails to import or to call it, which
Prefect reports as a failure of this step just the same.
"""

from importlib import metadata

from packaging.version import Version

from squadron_gen.common.editions import EDITION
from squadron_gen.common.errors import UserError


def this_release() -> str:
    """Without its last number, which only fixes change."""
    version = Version(metadata.version("squadron-gen"))
    return f"{version.major}.{version.minor}"


def require_edition(edition: int, release: str = "0") -> dict[str, str]:
    """Within one edition, a newer release's modules may use what an older one lacks."""
    if edition > EDITION or Version(release) > Version(this_release()):
        raise UserError(
            f"this worker has squadron-gen {metadata.version('squadron-gen')}, which is"
            " older than the release that made the deployment; upgrade it"
        )
    return {}
