"""The half of the audit log that cannot live in the database: its key, and the use of it."""
