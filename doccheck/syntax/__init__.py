"""Reads Python code: with `ast` to inspect it, with libcst to rewrite it, and with a scanner where it may not parse."""
