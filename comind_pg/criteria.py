"""Completion criteria."""
