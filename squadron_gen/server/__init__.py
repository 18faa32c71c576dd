"""Which Prefect the command line talks to, and the private one it can start."""
