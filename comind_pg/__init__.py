"""Memory for AI agents, living in PostgreSQL."""
