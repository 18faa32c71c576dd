"""A run on Prefect: its live session, its workers, and what Prefect is shown."""
