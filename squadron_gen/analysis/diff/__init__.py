"""What differs between two versions of a pipeline, and which changes are risky."""
