"""GitHub and Gitea, behind one interface. Start at `client.py`."""
