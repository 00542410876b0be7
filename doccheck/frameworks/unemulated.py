"""Notes what an emulated GPU could not do, so that the example is skipped instead of judged."""

from __future__ import annotations

import re
from typing import Any, NoReturn

# What code says when it finds out that the GPU is not real.
_NEEDS_CUDA = (
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|CUDA (is )?not available|ATen_cuda"
    r"|linked with support|'\w*(CPU|CUDA)' backend|dummy base class|NCCL|active drivers|CUDA_HOME"
    r"|has no attribute '_(cuda|cudnn|cudart|nccl)|Cannot access accelerator"
    r"|\b([oO]nly|must|[eE]xpected|requires?|needs?)\b[^.\n]{0,80}\b(CUDA|cuda|GPU)\b"
    r"|\b(CUDA|cuda)\b[^.\n]{0,80}\b(only|required)|No (viable backend|available kernel)"
    r"|not (implemented|supported) (for|on) (CPU|cpu|'(Half|BFloat16|ComplexHalf)')"
)


class CannotEmulate(BaseException):
    """Not an Exception, so that a broad `except` cannot carry on with wrong results."""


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
    if not _notes or isinstance(error, (NameError, SyntaxError)):
        return
    if re.search(_NEEDS_CUDA, str(error)) and not _notes["unemulated"]:
        is_random = "Generator(" in statement
        what = "CUDA's random numbers" if is_random else "a CUDA-only kernel or library"
        _notes["unemulated"] = what
