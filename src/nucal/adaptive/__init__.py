"""Learners that look at labels."""
