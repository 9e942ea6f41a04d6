"""The nucal command."""
