"""From a pipeline file to a checked model, and from the model to Python."""
