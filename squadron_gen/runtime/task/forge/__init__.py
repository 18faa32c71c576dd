"""The actions that talk to a forge, and who else may have its token."""
