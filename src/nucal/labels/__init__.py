"""The labels so far, picks files in and out, and the keys that tie each label to its row."""
