"""Kernel ridge, the SVM and their tuning."""
