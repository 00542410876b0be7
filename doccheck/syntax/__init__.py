"""Reads Python code: with `ast`, with libcst to rewrite it, or with a scanner if it is faulty."""
