"""Read a compiled model for people: as a picture, or as what an edit changes."""
