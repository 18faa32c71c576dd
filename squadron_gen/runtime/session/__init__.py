"""One pass through a flow: its state, scopes, replay and checkout."""
