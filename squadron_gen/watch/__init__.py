"""`squadron watch`: start, wake and cancel deployed runs for what happens on a forge."""
