"""Describes an exception without the worker's own frames."""

from __future__ import annotations

import os
import sys
import traceback

from ..frameworks.unemulated import CannotEmulate
from .channel import Message
from .faults import facts_about

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OWN_FOLDERS = (os.path.join(_PACKAGE, "worker"), os.path.join(_PACKAGE, "frameworks"))
_LONGEST = 1 << 20
# The exceptions with which test runners skip. Their module is loaded if one has been raised.
_SKIPS = (
    ("unittest.case", "SkipTest", "skipped itself"),
    ("_pytest.outcomes", "Skipped", "skipped itself"),
    ("_pytest.outcomes", "XFailed", "known to fail"),
    ("xdoctest.exceptions", "ExitTestException", "skipped itself"),
)


def describe(error: BaseException) -> Message:
    """The exception's class, its message as a traceback ends, and the whole traceback."""
    report = traceback.TracebackException.from_exception(error)
    files = [frame.filename for frame in report.stack]
    example = next((at for at, file in enumerate(files) if file.startswith("<example")), 0)
    _trim(report, example, set())
    lines = list(report.format_exception_only())
    # A SyntaxError starts with indented lines that show the code.
    while len(lines) > 1 and lines[0].startswith(" "):
        del lines[0]
    return {
        "class": type(error).__name__,
        "skip": _skip_reason(error),
        "cannot_emulate": isinstance(error, CannotEmulate),
        "message": lines[0].rstrip("\n")[:_LONGEST],
        "notes": "".join(lines[1:])[:_LONGEST],
        "traceback": "".join(report.format())[-_LONGEST:],
        "frames": [[frame.filename, frame.lineno] for frame in report.stack],
        **facts_about(error),
    }


def _skip_reason(error: BaseException) -> str | None:
    for module, name, reason in _SKIPS:
        if isinstance(error, getattr(sys.modules.get(module), name, ())):
            return reason
    return None


def _trim(report: traceback.TracebackException | None, first: int, seen: set[int]) -> None:
    if report is None or id(report) in seen:
        return
    seen.add(id(report))
    report.stack[:] = [frame for frame in report.stack[first:] if not _is_machinery(frame.filename)]
    _trim(report.__cause__, 0, seen)
    _trim(report.__context__, 0, seen)


def _is_machinery(file: str) -> bool:
    importlib = os.path.join("importlib", "__init__.py")
    return file.startswith((*_OWN_FOLDERS, "<frozen importlib")) or file.endswith(importlib)
