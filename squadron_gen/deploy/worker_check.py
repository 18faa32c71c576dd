"""A pull step that turns away a worker whose squadron-gen is too old for a deployment.

Deployments store its name. A release from before it fails to import it, which Prefect
reports as a failure of this step just the same.
"""

from importlib import metadata

from squadron_gen.common.editions import EDITION
from squadron_gen.common.errors import UserError


def require_edition(edition: int) -> dict[str, str]:
    if edition > EDITION:
        raise UserError(
            f"this worker has squadron-gen {metadata.version('squadron-gen')}, which is"
            " older than the release that made the deployment; upgrade it"
        )
    return {}
