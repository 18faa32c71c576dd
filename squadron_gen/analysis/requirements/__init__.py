"""What a run will need of its machine and its repository."""
