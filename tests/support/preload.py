"""Imported once by the fork server, so that no forked `squadron` spends time on it."""

import gc
import importlib
import pkgutil

from tests.support.paths import ROOT

LIBRARIES = [
    "anthropic.resources.messages",
    "anyio._backends._asyncio",
    "black",
    "encodings.idna",
    "httpcore2",
    "jsonschema",
    "openai.resources.chat",
    "openai.resources.responses",
    "prefect.task_engine",
    "pydantic.v1",
]
PACKAGES = [
    "analysis",
    "cli",
    "compiler",
    "deploy",
    "runs",
    "runtime",
    "testing",
]
# Prefect builds a model on its first use, and most commands use these.
MODELS = {
    "client.schemas.actions": (
        "ArtifactCreate FlowCreate FlowRunCreate FlowRunUpdate LogCreate"
    ),
    "client.schemas.filters": "ArtifactFilter FlowFilter FlowRunFilter",
    "client.schemas.objects": (
        "Artifact ConcurrencyLeaseHolder FlowRun FlowRunInput FlowRunPolicy"
        " ServerDefaultResultStorage"
    ),
    "events.schemas.automations": "Automation",
    "events.schemas.events": "Event",
}
ADAPTERS = ["anthropic", "openai"]


def import_everything():
    names = [f"squadron_gen.agents.adapters.{name}_adapter" for name in ADAPTERS]
    for name in PACKAGES:
        package = importlib.import_module(f"squadron_gen.{name}")
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        names += [module.name for module in found]
    for name in [*LIBRARIES, *names]:
        importlib.import_module(name)


def build_models():
    for module, names in MODELS.items():
        for name in names.split():
            getattr(importlib.import_module(f"prefect.{module}"), name).model_rebuild()


def compile_an_example():
    """The schema and the templates are loaded on first use."""
    from squadron_gen.project.programs import Program

    return Program(ROOT / "examples" / "repo-report.yaml").module.text


def hasten_the_first_retry():
    """Runs that share a server often find SQLite busy, and Prefect then waits 2 s.

    No setting shortens that. Later retries keep their delays, to outlast a restart.
    """
    from prefect.client import base

    jittered = base.clamped_poisson_interval
    base.clamped_poisson_interval = lambda seconds, jitter: jittered(
        0.1 if seconds == 2 else seconds, jitter
    )


def drop_the_gap_between_writes():
    """As the `github` fixture does in its own process. The stand-in has no such limit."""
    from squadron_gen.forge import github

    github.WRITE_GAP = 0


gc.disable()
import_everything()
build_models()
compile_an_example()
hasten_the_first_retry()
drop_the_gap_between_writes()
# A collection in a fork would otherwise visit, and so copy, all of this.
gc.freeze()
gc.enable()
