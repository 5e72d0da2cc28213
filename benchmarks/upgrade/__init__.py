"""The migration of a large database of the last release, while that release's client goes on using it."""
