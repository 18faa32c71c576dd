"""Read and replace a project's text files."""

from squadron_gen.files import read_file, write_file

__all__ = ["read_file", "write_file"]
