"""The background cycle and its jobs."""
