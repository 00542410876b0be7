"""A worker's working folder and temporary folder, and whether its imports depend on their paths."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from types import FrameType
from typing import Any

from . import Message
from .origins import STANDARD_LIBRARY, is_installed

# The environment variables that name the folders, with the values that they were given.
variables: dict[str, str] = {}
_work = _temporary = ""
_is_watching = _was_asked_for = False


def enter(request: Message) -> None:
    """Moves to the request's folders. A variable that an import has pointed elsewhere stays."""
    global _work, _temporary
    os.chdir(request["work"])
    if not _temporary or tempfile.tempdir == _temporary:
        tempfile.tempdir = None
    _work, _temporary = os.getcwd(), request["temporary"]
    for name in ("PWD", *request["variables"]):
        value = _work if name == "PWD" else _temporary
        if name not in variables or os.environ.get(name) == variables[name]:
            os.environ[name] = value
        variables[name] = value


def has_moved() -> bool:
    return os.getcwd() != _work


def was_asked_for() -> bool:
    """Whether the project's code has asked for the path of either folder on import."""
    return _was_asked_for


@contextmanager
def watching() -> Iterator[None]:
    """Notices when a module that is being imported asks for the path of either folder."""
    global _is_watching
    environment: Any = type(os.environ)
    look_up = environment.__getitem__

    def get_variable(mapping: object, name: str | bytes) -> object:
        if isinstance(name, (str, bytes)) and os.fsdecode(name) in variables:
            _note_path_use()
        return look_up(mapping, name)

    # Before Python 3.11, pathlib keeps its own reference to getcwd.
    holders = (os, tempfile, getattr(sys.modules.get("pathlib"), "_normal_accessor", None))
    functions = []
    for holder, name in product(holders, ("getcwd", "getcwdb", "gettempdir", "gettempdirb")):
        if function := getattr(holder, name, None):
            functions.append((holder, name, function))
            setattr(holder, name, _Watched(function))
    environment.__getitem__, _is_watching = get_variable, True
    try:
        yield
    finally:
        environment.__getitem__, _is_watching = look_up, False
        for holder, name, function in functions:
            if isinstance(getattr(holder, name), _Watched):
                setattr(holder, name, function)


class _Watched:
    """Stands in for a function. A plain one would turn into a method where a class keeps it."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function

    def __call__(self) -> object:
        _note_path_use()
        return self._function()


def _note_path_use() -> None:
    """Notes that a folder's path was asked for, if the project's code is being imported.

    Nearly all large packages ask, and few keep the answer. So an installed one does not count
    until the controller finds that an example has written to such a path.
    """
    global _was_asked_for
    frame: FrameType | None = sys._getframe() if _is_watching else None
    while frame and (
        frame.f_code.co_name != "<module>" or frame.f_code.co_filename.startswith("<")
    ):
        frame = frame.f_back
    if frame and not (file := frame.f_code.co_filename).startswith(STANDARD_LIBRARY):
        _was_asked_for = _was_asked_for or not is_installed(file)
