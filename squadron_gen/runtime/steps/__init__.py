"""Each kind of step, in the flow's process."""
