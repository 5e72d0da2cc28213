"""Many clients at work while processes die, PostgreSQL stops and providers fail."""
