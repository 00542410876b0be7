"""Looks into an exception for the faults of a set-up: a name, a module or the network that is not there."""

from __future__ import annotations

import errno
import socket
import sys
from collections.abc import Iterator
from traceback import walk_tb

from .channel import Message

_UNREACHABLE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)
_WEB_CLIENTS = ("http.client", "urllib3", "httpcore", "aiohttp")


def facts_about(error: BaseException) -> Message:
    """`missing_module` is None if no module is missing, and empty if the exception does not say which."""
    chain = list(_chain(error))
    absent = [one for one in chain if isinstance(one, ModuleNotFoundError)]
    # A library often catches the error of an optional import, and raises one of its own from it.
    is_missing = absent and (isinstance(error, ImportError) or error.__cause__ in absent)
    names = (one.name for one in reversed(absent) if isinstance(one.name, str))
    name, exporter = _undefined(error)
    return {
        "undefined": name,
        "exported_by": exporter,
        "missing_module": next(names, "") if is_missing else None,
        "is_offline": any(map(_is_offline, chain)),
    }


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ if link.__cause__ is not None else link.__context__


def _undefined(error: BaseException) -> tuple[str, str]:
    """The global name that the example's own code lacks, and its top package if that has the name."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    if (
        type(error) is not NameError
        or not frames
        or not frames[-1].f_code.co_filename.startswith("<example")
    ):
        return "", ""
    # Before Python 3.10 the exception has no `name`.
    text, code = str(error), frames[-1].f_code
    name = next(
        (name for name in code.co_names if text.startswith(f"name {name!r} is not defined")), ""
    )
    package = str(frames[-1].f_globals.get("__name__")).partition(".")[0]
    return name, package if name in getattr(sys.modules.get(package), "__dict__", ()) else ""


def _is_offline(error: BaseException) -> bool:
    if not isinstance(error, OSError):
        return False
    if isinstance(error, socket.gaierror) or error.errno in _UNREACHABLE:
        return True
    modules = (f"{frame.f_globals.get('__name__')}." for frame, _ in walk_tb(error.__traceback__))
    return any(module.startswith(f"{client}.") for module in modules for client in _WEB_CLIENTS)
