"""`Site` is in `compiler/sites.py`."""

from squadron_gen.compiler.sites import Site

__all__ = ["Site"]
