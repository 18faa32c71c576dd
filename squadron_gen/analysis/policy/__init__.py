"""A team's rules for its pipelines, and their proof over every path."""
