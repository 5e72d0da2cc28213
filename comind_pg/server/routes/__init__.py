"""The routes under /v1. Each is one call of the public API, and is named after it."""
