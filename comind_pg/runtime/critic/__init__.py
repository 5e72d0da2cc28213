"""Extracting conclusions from messages, and checking them against their evidence."""
