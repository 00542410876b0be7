"""Whose a file is: the project's, an installed package's, Python's or the worker's."""

from __future__ import annotations

import os
from collections.abc import Sequence
from types import FrameType

PROJECT, INSTALLED, STANDARD, OWN, NO_FILE = "project", "installed", "standard", "own", "no file"
STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_OWN_FOLDER = os.path.join(os.path.dirname(__file__), "")
_FRAMEWORKS_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "frameworks", "")
# The wrappers in scratch.py stand in for the standard library, and act for whoever calls them.
_STAND_INS = os.path.join(_OWN_FOLDER, "scratch.py")
_LISTING_METHODS = ("__iter__", "copy")


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


class Origins(dict[str, str]):
    """The origin of each path that is looked up.

    Args:
        temporary: The folders whose files do not outlast the run, and so count as no file.
    """

    def __init__(self, temporary: Sequence[str]) -> None:
        self._temporary = tuple(os.path.join(folder, "") for folder in temporary)

    def __missing__(self, path: str) -> str:
        self[path] = origin = self._classify(os.path.join(path, ""))
        return origin

    def _classify(self, path: str) -> str:
        if not os.path.isabs(path):
            return STANDARD if path.startswith("<frozen") else NO_FILE
        if path.startswith(self._temporary):
            return NO_FILE
        if path.startswith((_OWN_FOLDER, _FRAMEWORKS_FOLDER)):
            return OWN
        if is_installed(path):
            return INSTALLED
        return STANDARD if path.startswith(STANDARD_LIBRARY) else PROJECT

    def is_for_worker(self, frame: FrameType | None) -> bool:
        """Whether the worker itself has called the standard library, as for a traceback."""
        while frame and (code := frame.f_code).co_name != "<module>":
            if self[code.co_filename] != STANDARD and code.co_filename != _STAND_INS:
                return self[code.co_filename] == OWN
            frame = frame.f_back
        return False

    def is_listing(self, frame: FrameType | None) -> bool:
        """Whether a mapping is asked for a key only because `items` or `copy` goes through all."""
        frame = frame.f_back if frame and frame.f_code.co_filename == _STAND_INS else frame
        return (
            frame is not None
            and self[frame.f_code.co_filename] == STANDARD
            and frame.f_code.co_name in _LISTING_METHODS
        )

    def is_library_import(self, frame: FrameType | None) -> bool:
        """Whether this is part of importing an installed package or the standard library."""
        while frame and (
            frame.f_code.co_name != "<module>" or frame.f_code.co_filename == "<string>"
        ):
            frame = frame.f_back
        return frame is not None and (
            is_installed(file := frame.f_code.co_filename) or self[file] == STANDARD
        )
