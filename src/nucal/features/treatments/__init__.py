"""What can become of a column, and how that is chosen."""
