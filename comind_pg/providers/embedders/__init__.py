"""Embedders. Each implements `EmbeddingProvider`, and `selection.py` builds it from the settings."""
