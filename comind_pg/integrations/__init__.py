"""Adapters for other agent frameworks. Each needs an extra."""
