import uuid

import pytest


@pytest.fixture
def name():
    """Tests share a server, so each names its pipeline apart."""
    return f"p-{uuid.uuid4().hex[:8]}"
