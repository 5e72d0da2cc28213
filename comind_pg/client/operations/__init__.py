"""What a tenant's memory can do. There is a module for each SQL folder, and `mind.py` lists their operations."""
