"""Notes what an emulated GPU could not do, so that the example is skipped instead of judged."""

import re
from typing import NoReturn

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


# The first thing that was refused, under "unemulated", and the first doubt, under "doubt".
_lasting: dict[str, str] = {}
_of_this_step: dict[str, str] = {}
is_emulating = False


def report() -> dict[str, str]:
    """What could not be emulated so far, and what may have made output differ from a real GPU's."""
    notes = _of_this_step | _lasting
    _of_this_step.clear()
    return notes


def refuse(what: str) -> NoReturn:
    _lasting.setdefault("unemulated", what)
    raise CannotEmulate(what)


def doubt(what: str, *, is_lasting: bool = True) -> None:
    """A lasting doubt also covers the output of the later steps."""
    (_lasting if is_lasting else _of_this_step).setdefault("doubt", what)


def note_failure(error: BaseException, statement: str) -> None:
    """Takes an exception for a refusal if its message says that a real GPU is needed."""
    may_need_gpu = is_emulating and not isinstance(error, (NameError, SyntaxError))
    if may_need_gpu and re.search(_NEEDS_CUDA, str(error)):
        is_random = "Generator(" in statement
        what = "CUDA's random numbers" if is_random else "a CUDA-only kernel or library"
        _lasting.setdefault("unemulated", what)
