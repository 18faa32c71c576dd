"""Tell our files from the other YAML and JSON that an editor opens."""

import re
from pathlib import Path
from typing import Literal

from squadron_gen.analysis.policy.files import POLICY_FILES
from squadron_gen.common.errors import closest
from squadron_gen.common.files import is_pipeline_name, is_test_name
from squadron_gen.compiler.frontend import squadron, squid
from squadron_gen.compiler.frontend.outline import NEAR_MISS
from squadron_gen.lsp.items import every_item
from squadron_gen.lsp.repair import repaired_document
from squadron_gen.lsp.schema_shapes import root_keys
from squadron_gen.syntax.document import Item

# Each is also the name of its schema.
Kind = Literal["pipeline", "test", "policy"]
# A longer file may be data, which is not worth parsing at every key press.
_SHORT = 20_000
_OWN_SCHEMA = re.compile(r"\bpipeline\.schema\.json\b")
_SQUADRON_ONLY = {*squadron.FORMS, "step_type"} - set(squid.FORMS)


def kind_of_file(path: Path, text: str) -> Kind | None:
    if path.name in POLICY_FILES:
        return "policy"
    if is_test_name(path.name):
        return "test"
    if not is_pipeline_name(path.name) or (len(text) > _SHORT and "steps" not in text):
        return None
    document = repaired_document(path, text)
    return "pipeline" if document and _is_pipeline(document.root) else None


def may_become_pipeline(path: Path, text: str) -> bool:
    """Whether it is a new file, with no key yet that a pipeline could not have."""
    is_candidate = is_pipeline_name(path.name) and len(text) <= _SHORT
    document = repaired_document(path, text) if is_candidate else None
    if not document or document.root.is_list:
        return False
    return document.root.entries().keys() <= root_keys("pipeline")


def _is_pipeline(root: Item) -> bool:
    """Several CI services have `steps` too, so that key alone does not tell."""
    keys, known = root.entries(), root_keys("pipeline")
    if not (steps := closest("steps", keys, NEAR_MISS)):
        return False
    if _OWN_SCHEMA.search(root.document.source.text[:500]):
        return True
    listed = (item for each in every_item(root[steps]) for item in each.items())
    if any(map(_is_step, listed)):
        return True
    return "name" in keys and all(closest(key, known, NEAR_MISS) for key in keys)


def _is_step(item: Item) -> bool:
    keys = item.entries().keys()
    return bool(keys & _SQUADRON_ONLY or ("id" in keys and keys & squid.FORMS.keys()))
