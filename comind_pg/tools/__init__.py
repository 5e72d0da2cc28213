"""Tools: plain typed functions that a model may ask for."""
