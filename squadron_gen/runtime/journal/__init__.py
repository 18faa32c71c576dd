"""The journal: what a run has done, where that is kept, and who may add to it."""
