"""What a task can ask for: a command, a question for an agent, or work on a project."""
