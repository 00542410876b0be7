"""The command line. Each command is a function that reads its flags and returns the exit code."""

from doccheck.cli.main import main

__all__ = ["main"]
