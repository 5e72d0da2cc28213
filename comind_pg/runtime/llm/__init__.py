"""Calling language models: routing, the schemas of their replies, and what their profiles choose."""
