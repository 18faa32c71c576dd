"""Prove that an outsider's text cannot reach a power. Start at `proof.py`."""
