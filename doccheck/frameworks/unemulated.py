"""Keeps note of what the CPU stand-in for a GPU could not do, so that the example is skipped instead of judged."""

from __future__ import annotations

import re
from typing import Any, NoReturn

_NEEDS_CUDA = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|CUDA (is )?not available|ATen_cuda|linked with support"
    r"|'\w*(CPU|CUDA)' backend|dummy base class|has no attribute '_(cuda|cudnn|cudart|nccl)|NCCL|active drivers"
    r"|\b([oO]nly|must|[eE]xpected|requires?|needs?)\b[^.\n]{0,80}\b(CUDA|cuda|GPU)\b|Cannot access accelerator"
    r"|\b(CUDA|cuda)\b[^.\n]{0,80}\b(only|required)|No (viable backend|available kernel)|CUDA_HOME"
    r"|not (implemented|supported) (for|on) (CPU|cpu|'(Half|BFloat16|ComplexHalf)')"
)


class CannotEmulate(BaseException):
    """Not an Exception, so that a broad `except` in the example does not carry on with wrong results."""


_notes: dict[str, Any] = {}
_of_this_step: list[str] = []


def start() -> None:
    _notes.update(unemulated=None, doubt=None)


def report() -> dict[str, Any]:
    """What could not be emulated so far, and what may have made output differ from a real GPU's."""
    notes = {**_notes, "doubt": _notes["doubt"] or _of_this_step[0]} if _of_this_step else _notes
    _of_this_step.clear()
    return notes


def refuse(what: str) -> NoReturn:
    _notes["unemulated"] = _notes["unemulated"] or what
    raise CannotEmulate(what)


def doubt(what: str, *, is_lasting: bool = True) -> None:
    """A lasting doubt also covers the output of the later steps."""
    if is_lasting:
        _notes["doubt"] = _notes["doubt"] or what
    else:
        _of_this_step[:] = _of_this_step or [what]


def note_failure(error: BaseException, statement: str) -> None:
    if (
        _notes
        and not isinstance(error, (NameError, SyntaxError))
        and _NEEDS_CUDA.search(str(error))
    ):
        named = (
            "CUDA's random numbers"
            if "Generator(" in statement
            else "a CUDA-only kernel or library"
        )
        _notes["unemulated"] = _notes["unemulated"] or named
