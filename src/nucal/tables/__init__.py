"""Files and frames to features; picks and labels in and out."""
