"""Export spans to the OpenTelemetry collector that the standard variables name."""

import os

from opentelemetry import trace

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def start_exporting() -> bool:
    """False if that is asked for and the extra is missing. A provider that is set stays."""
    is_unset = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if not (is_unset and any(map(os.environ.get, _ENDPOINTS))):
        return True
    try:
        from opentelemetry.exporter.otlp.proto.http import trace_exporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider, export
    except ImportError:
        return False
    service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "squadron")}
    provider = TracerProvider(resource=Resource.create(service))
    exporter = trace_exporter.OTLPSpanExporter()
    provider.add_span_processor(export.BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return True
