"""Compile agent pipelines written in YAML to readable Prefect flows."""
