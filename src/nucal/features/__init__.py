"""Columns to features: the encoder, its treatments, and the text and image models."""
