"""Text to positioned values: files, schema messages, conditions and templates."""
