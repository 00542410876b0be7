"""Reads and compares what examples print, for run, update, migrate, lint and the diff."""
