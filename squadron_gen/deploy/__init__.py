"""Turn compiled pipelines into Prefect deployments."""
