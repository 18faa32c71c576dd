"""Start, continue, fork, cancel and look at runs on a Prefect server."""
