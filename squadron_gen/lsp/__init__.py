"""The language server: the compiler's knowledge of a file, offered to an editor."""
