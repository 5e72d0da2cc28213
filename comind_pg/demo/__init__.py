"""A robot detective that works a case from memory alone."""
