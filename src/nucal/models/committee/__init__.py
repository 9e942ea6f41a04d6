"""The default model: a blend of a few members that fail in different ways. docs/models.md describes it."""
