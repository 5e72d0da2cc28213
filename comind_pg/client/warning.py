"""A warning that points at the caller's own line."""

import inspect
import warnings


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("comind_pg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
