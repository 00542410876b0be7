"""Describes an exception without the worker's own frames."""

from __future__ import annotations

import os
import traceback

from .channel import Message

_OWN_FOLDER = os.path.dirname(__file__)
_LONGEST = 1 << 20


def describe(error: BaseException) -> Message:
    """The exception's names, its message as a traceback ends, and the whole traceback."""
    report = traceback.TracebackException.from_exception(error)
    files = [frame.filename for frame in report.stack]
    example = next((at for at, file in enumerate(files) if file.startswith("<example")), 0)
    _trim(report, example, set())
    lines = list(report.format_exception_only())
    # A SyntaxError starts with indented lines that show the code.
    while len(lines) > 1 and lines[0].startswith(" "):
        del lines[0]
    return {
        "classes": [kind.__name__ for kind in type(error).__mro__],
        "message": lines[0].rstrip("\n")[:_LONGEST],
        "notes": "".join(lines[1:])[:_LONGEST],
        "traceback": "".join(report.format())[-_LONGEST:],
        "frames": [[frame.filename, frame.lineno] for frame in report.stack],
    }


def _trim(report: traceback.TracebackException | None, first: int, seen: set[int]) -> None:
    if report is None or id(report) in seen:
        return
    seen.add(id(report))
    report.stack[:] = [frame for frame in report.stack[first:] if not _is_machinery(frame.filename)]
    _trim(report.__cause__, 0, seen)
    _trim(report.__context__, 0, seen)


def _is_machinery(file: str) -> bool:
    importlib = os.path.join("importlib", "__init__.py")
    return file.startswith((_OWN_FOLDER, "<frozen importlib")) or file.endswith(importlib)
