"""Paused runs hold fingerprints, so each must stay as its release made it."""

import json
from pathlib import Path

import pytest

from tests.support.fingerprints import fingerprints_of


@pytest.mark.parametrize(
    "frozen",
    sorted(Path(__file__).parent.glob("*/fingerprints*.json")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_fingerprint_is_as_released(frozen):
    assert fingerprints_of(frozen.with_suffix(".py")) == json.loads(frozen.read_text())
