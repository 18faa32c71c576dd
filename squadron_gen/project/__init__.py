"""Find a project's pipelines, and compile one in memory and import it."""
