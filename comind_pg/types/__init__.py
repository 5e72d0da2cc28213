"""The typed values that go in and come out."""
