"""Collect garbage as seldom as `squadron` does, in any Python that has this on its path."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
