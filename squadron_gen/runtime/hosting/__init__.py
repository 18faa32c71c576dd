"""A pass on Prefect."""
