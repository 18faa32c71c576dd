"""One thin file for each command, imported only when it is called."""
