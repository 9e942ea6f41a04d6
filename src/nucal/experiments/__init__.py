"""Simulated labelling, its statistics and the paper's protocol."""
