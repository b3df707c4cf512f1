"""Real servers against awkward clients. docs/testing.md describes it."""
