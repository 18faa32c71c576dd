"""What can be told from the model without running it."""
