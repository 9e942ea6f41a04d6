"""A reader for each kind of file or frame."""
