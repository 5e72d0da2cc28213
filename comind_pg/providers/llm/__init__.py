"""Language models. Each implements `LLMProvider`, and `selection.py` builds it from the settings."""
