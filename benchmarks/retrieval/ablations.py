"""The rankings that are set beside the default one."""

# Each signal, and the weights that switch it off.
WITHOUT: dict[str, dict[str, float]] = {
    "words": {"words": 0, "meaning": 1},
    "meaning": {"meaning": 0},
    "neighbours": {"neighbour_seeds": 0},
    "thread": {"thread": 0},
    "speaker": {"speaker": 0},
    "date": {"date": 0, "date_alone": 0},
    "length": {"length": 0},
    "asking": {"asking": 0, "only_asking": 0},
    "about_listener": {"about_listener": 0},
    "name": {"name": 0},
    "tells_time": {"tells_time": 0},
    "event": {"event": 0},
    "tells_number": {"tells_number": 0},
    "role": {"assistant": 0, "asked_assistant": 0, "after_assistant": 1},
    "passages": {"passages": 0},
    "entities": {"entities": 0},
    "freshness": {"freshness": 0},
    "importance": {"importance": 0},
    "intent": {"intent": 0, "lens_when_vague": 0},
    "use": {"use": 0},
}

# The default must beat these, its own parts.
PARTS = ("words_only", "vector_only")
PROFILES = ("blend_70_30", "six_signal")
