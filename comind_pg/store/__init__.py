"""The way to PostgreSQL: calls, drivers, migrations and the embedded server."""
