"""The Python face of the SQL functions."""
