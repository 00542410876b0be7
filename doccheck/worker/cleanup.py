"""Cleans up after an example whose process goes on to run others."""

from .definitions import hooks_restored as hooks_restored
