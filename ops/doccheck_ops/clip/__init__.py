"""Gradient clipping by global norm."""
