"""The turn. It does no I/O itself, and knows storage only as a MemoryStore."""
