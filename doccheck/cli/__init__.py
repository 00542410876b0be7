"""The command line. Each command is a module with `add_arguments(parser)` and `main(arguments, settings)`."""

from doccheck.cli.main import main

__all__ = ["main"]
