"""JSON Schema files for pipelines."""
