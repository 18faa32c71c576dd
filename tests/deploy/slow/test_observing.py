"""What a run tells Prefect and a trace collector, and how models' limits hold it back."""

import threading
import time
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)

from tests.support.doubles import Inbox
from tests.support.hosts import until
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.slow

PIPELINE = """
deploy:
  modelLimits: {haiku: 1}
steps:
  - id: all
    loop:
      over: 3
      maxConcurrent: 3
      steps: [{id: ask, spawn: {agent: anthropic, model: haiku, task: Hello}}]
  - {id: approve, gate: Go on?}
  - {id: last, run: "true"}
"""


def spans_in(bodies):
    for body in bodies:
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                yield from scope.spans


def test_events_spans_and_a_model_limit(site, prefect):
    busy, overlaps = threading.Lock(), []

    def respond(seen):
        overlaps.append(not busy.acquire(blocking=False))
        if not overlaps[-1]:
            time.sleep(3)
            busy.release()
        return "Hello."

    site.pipeline(PIPELINE)
    with ModelServer(respond=respond) as model, Inbox() as collector:
        site.worker(env=model.env() | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
        site.deploy()
        run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
        site.resume(run, "--approve", "yes")
        until(
            lambda: any(s.name == "last" for s in spans_in(collector.bodies)), "spans"
        )

    assert overlaps == [False] * 3
    assert "Waiting for a turn" in prefect.logs(run)
    spans = {span.span_id: span for span in spans_in(collector.bodies)}
    calls = [span for span in spans.values() if span.name.startswith("invoke_agent")]
    parents = sorted(spans[span.parent_span_id].name for span in calls)
    assert parents == ["ask [0]", "ask [1]", "ask [2]"]
    assert len({span.trace_id for span in spans.values()}) == 1
    attributes = {each.key: each.value for each in calls[0].attributes}
    assert attributes["gen_ai.request.model"].string_value.startswith("claude-haiku")
    assert attributes["gen_ai.usage.input_tokens"].int_value == 100
    assert attributes["gen_ai.usage.output_tokens"].int_value == 20

    def counts():
        return Counter(event["event"] for event in prefect.events(run))

    until(lambda: counts()["squadron.pipeline.complete"] == 2, "both passes to end")
    once = ("pipeline.start", "gate.waiting", "gate.approved")
    assert [counts()[f"squadron.{name}"] for name in once] == [1] * 3
    assert counts()["squadron.spawn.complete"] == 3
