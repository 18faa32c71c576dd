"""A scripted model for whole pipelines, and what their steps say."""

import pytest

from squadron_gen.runtime.task.output import Reporter
from tests.support.model_server import ModelServer


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def warned(monkeypatch):
    """The warnings that the person who started a run would be shown."""
    messages = []
    monkeypatch.setattr(Reporter, "note", lambda _, level, text: messages.append(text))
    return messages
