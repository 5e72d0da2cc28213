"""Derives the unreleased revision from sql/, verifies it, and releases it. See "Revisions" in docs/development.md."""
