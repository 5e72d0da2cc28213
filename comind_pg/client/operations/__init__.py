"""What a tenant's memory can do. Each module calls the SQL folder of its name, and `mind.py` lists them all."""
