"""Reviews, their verdicts, and the gates that reduce them."""
