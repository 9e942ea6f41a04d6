"""The public functions: accept what users bring, call down."""
