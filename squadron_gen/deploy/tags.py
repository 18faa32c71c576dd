"""The tags by which a deployment tells of its caps and alerts."""

from squadron_gen.common.caps import is_caps_tag
from squadron_gen.compiler.caps import caps_of
from squadron_gen.project.programs import Program

# Its alerts come from `deploy.notify`, and not from `--notify` alone.
ALERTS_IN_FILE = "squadron-notify"


def names_receiver(program: Program) -> bool:
    """A `deploy.notify` that has only `late` leaves the blocks to `--notify`."""
    return any(key in program.deploy.get("notify", {}) for key in ("gates", "failures"))


def own_tags(program: Program) -> list[str]:
    caps = caps_of(program.pipeline, program.deploy)
    tags = [caps.tag] if caps else []
    return [*tags, ALERTS_IN_FILE] if names_receiver(program) else tags


def is_own_tag(tag: str) -> bool:
    return is_caps_tag(tag) or tag == ALERTS_IN_FILE
