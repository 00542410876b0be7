"""Finds files and the examples in them, without importing any of them."""
