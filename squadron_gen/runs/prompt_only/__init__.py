"""Hand the steps of a run to a caller who has a model of their own: `--prompt-only`."""
