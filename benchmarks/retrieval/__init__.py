"""Evidence recall on labelled conversations, beside the rivals."""
