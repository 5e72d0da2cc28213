"""The turn, which `turn.py` tells from start to end. It does no I/O itself, and knows storage only as a MemoryStore."""
