"""The steps that hold other steps. They run in the flow's process, never as tasks."""
