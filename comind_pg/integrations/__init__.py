"""Adapters for other agent frameworks. Each needs an extra, and uses only the public API."""
