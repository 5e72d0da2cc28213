"""A seeded set for what conversations with evidence labels do not reward. Its wording is model-written."""
