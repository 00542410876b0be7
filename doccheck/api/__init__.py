"""Joins collection with lint, rewrite and run. The command line and the pytest plugin call only this layer."""
