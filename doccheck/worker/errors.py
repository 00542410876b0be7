"""Describes an exception without the worker's own frames, and looks into it for its cause."""

from __future__ import annotations

import errno
import importlib
import socket
import sys
from traceback import TracebackException, walk_tb

from ..frameworks.unemulated import CannotEmulate
from . import Message
from .origins import OWN_FOLDERS

_MACHINERY = (*OWN_FOLDERS, importlib.__file__, "<frozen importlib")
_LONGEST = 1 << 20
# The exceptions with which test runners skip. Their module is loaded if one has been raised.
_SKIPS = (
    ("unittest.case", "SkipTest", "skipped itself"),
    ("_pytest.outcomes", "Skipped", "skipped itself"),
    ("_pytest.outcomes", "XFailed", "known to fail"),
    ("xdoctest.exceptions", "ExitTestException", "skipped itself"),
)
_UNREACHABLE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)
_WEB_CLIENTS = ("http.client.", "urllib3.", "httpcore.", "aiohttp.")


def describe(error: BaseException) -> Message:
    """The exception's class, its message as a traceback ends, the traceback, and what it lacked."""
    report = TracebackException.from_exception(error)
    files = [frame.filename for frame in report.stack]
    example = next((at for at, file in enumerate(files) if file.startswith("<example")), 0)
    del report.stack[:example]
    _trim(report)
    lines = list(report.format_exception_only())
    # A SyntaxError starts with indented lines that show the code.
    while len(lines) > 1 and lines[0].startswith(" "):
        del lines[0]
    chain = _chain(error)
    undefined, exporter = _undefined(error)
    return {
        "class": type(error).__name__,
        "message": lines[0].rstrip("\n")[:_LONGEST],
        "notes": "".join(lines[1:])[:_LONGEST],
        "traceback": "".join(report.format())[-_LONGEST:],
        "frames": [[frame.filename, frame.lineno] for frame in report.stack],
        "skip": _skip_reason(error),
        "cannot_emulate": isinstance(error, CannotEmulate),
        "undefined": undefined,
        "exported_by": exporter,
        "missing_module": _missing_module(chain),
        "is_offline": any(map(_is_offline, chain)),
    }


def _trim(report: TracebackException) -> None:
    """Drops the frames of the worker and of the import system, all along the chain."""
    reports = [report]
    for link in reports:  # Python has cut any circle out of this chain.
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_MACHINERY)]
        reports += filter(None, (link.__cause__, link.__context__))


def _chain(error: BaseException) -> list[BaseException]:
    """The exception and those that led to it, from the last to the first."""
    links: dict[int, BaseException] = {}
    link: BaseException | None = error
    while link is not None and id(link) not in links:
        links[id(link)] = link
        link = link.__cause__ if link.__cause__ is not None else link.__context__
    return list(links.values())


def _skip_reason(error: BaseException) -> str | None:
    for module, name, reason in _SKIPS:
        if isinstance(error, getattr(sys.modules.get(module), name, ())):
            return reason
    return None


def _missing_module(chain: list[BaseException]) -> str | None:
    """None if no module is missing, and empty if the exception does not say which."""
    absent = [link for link in chain if isinstance(link, ModuleNotFoundError)]
    # A library often catches the error of an optional import, and raises one of its own from it.
    if not (absent and (isinstance(chain[0], ImportError) or chain[0].__cause__ in absent)):
        return None
    return next((link.name for link in reversed(absent) if isinstance(link.name, str)), "")


def _undefined(error: BaseException) -> tuple[str, str]:
    """The global name that the example's own code lacks, and its top package if that has it."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    in_example = frames and frames[-1].f_code.co_filename.startswith("<example")
    if type(error) is not NameError or not in_example:
        return "", ""
    # Before Python 3.10 the exception has no `name`.
    names = frames[-1].f_code.co_names
    name = next((name for name in names if str(error).startswith(f"name {name!r} is not")), "")
    package = str(frames[-1].f_globals.get("__name__")).partition(".")[0]
    return name, package if name in getattr(sys.modules.get(package), "__dict__", ()) else ""


def _is_offline(error: BaseException) -> bool:
    if not isinstance(error, OSError):
        return False
    modules = (f"{frame.f_globals.get('__name__')}." for frame, _ in walk_tb(error.__traceback__))
    in_client = any(module.startswith(_WEB_CLIENTS) for module in modules)
    return in_client or isinstance(error, socket.gaierror) or error.errno in _UNREACHABLE
