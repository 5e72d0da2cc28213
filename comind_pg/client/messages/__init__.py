"""Reading messages as the model libraries give them, as dicts or as their own objects. None of them is imported."""
