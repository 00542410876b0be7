"""Whose code a file or a call is: the project's, a library's or the worker's own."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from types import FrameType
from typing import Any

PROJECT, INSTALLED, STANDARD, OWN, NO_FILE = "project", "installed", "standard", "own", "no file"
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
OWN_FOLDERS = (os.path.join(_PACKAGE, "worker", ""), os.path.join(_PACKAGE, "frameworks", ""))


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


@cache
def origin_of(path: str) -> str:
    """A name such as `<string>` is no file."""
    if not os.path.isabs(path):
        return STANDARD if path.startswith("<frozen") else NO_FILE
    if os.path.join(path, "").startswith(OWN_FOLDERS):
        return OWN
    if is_installed(path):
        return INSTALLED
    return STANDARD if os.path.join(path, "").startswith(_STANDARD_LIBRARY) else PROJECT


def is_for_worker(frame: FrameType | None) -> bool:
    """Whether the worker itself has called the standard library, as it does for a traceback."""
    while frame and (code := frame.f_code).co_name != "<module>":
        # The wrappers of `watch` act for whoever calls them.
        if origin_of(code.co_filename) != STANDARD and code.co_filename != __file__:
            return origin_of(code.co_filename) == OWN
        frame = frame.f_back
    return False


def importer_of(frame: FrameType | None) -> str:
    """The origin of the innermost module that is being imported. NO_FILE if there is none."""
    while frame:
        origin = origin_of(frame.f_code.co_filename)
        if frame.f_code.co_name == "<module>" and origin != NO_FILE:
            return origin
        frame = frame.f_back
    return NO_FILE


def is_library_import(frame: FrameType | None) -> bool:
    return importer_of(frame) in (INSTALLED, STANDARD, OWN)


class LikeBuiltin(partial[Any]):
    """Wraps a function. Like a builtin, it is not bound or copied, and it can be pickled."""

    def _itself(self, *unused: object) -> LikeBuiltin:
        return self

    __get__ = __copy__ = __deepcopy__ = _itself

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (getattr(self, "__wrapped__", self.func),)


def watch(holder: object, name: str, notice: Callable[..., object]) -> Any:
    """Wraps a function, so that each call first gives its frame and arguments to `notice`."""
    function = getattr(holder, name)

    def watched(*arguments: object, **options: object) -> object:
        caller = sys._getframe().f_back
        while caller and caller.f_globals is globals():  # It is watched twice.
            caller = caller.f_back
        notice(caller, *arguments, **options)
        return function(*arguments, **options)

    wrapper = watched if isinstance(holder, type) else LikeBuiltin(watched)
    setattr(holder, name, update_wrapper(wrapper, function))
    return wrapper
