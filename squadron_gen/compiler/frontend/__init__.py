"""Lower the two dialects to the one model."""
