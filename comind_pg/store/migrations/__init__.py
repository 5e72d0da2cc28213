"""The schema's revisions, the scripts that apply them, and running those."""
