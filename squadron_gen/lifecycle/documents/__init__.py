"""A project's plans, designs, task files and log."""
