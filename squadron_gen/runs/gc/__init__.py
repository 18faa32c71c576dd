"""`squadron gc`: remove old runs, and what they have left behind."""
