"""Recognises text that is output, where there is no run to compare it with."""

from __future__ import annotations

import re
from collections.abc import Sequence

from doccheck.compare.tokens import Kind, tokens
from doccheck.compare.tracebacks import TRACEBACK_HEADER, expected_error
from doccheck.frameworks import REPRS, any_of

_DTYPE_PREFIX = any_of(re.escape(reprs.dtype_prefix) for reprs in REPRS)
_DTYPE = re.compile(rf"(?:{_DTYPE_PREFIX})(?:b?float|u?int|complex|bool)\d*(?![\w(])|dtype=[\w.]+")
_WRAPPER = any_of(re.escape(name) for reprs in REPRS for name in (*reprs.arrays, *reprs.shapes))
_HEADING = any_of(re.escape(line) for reprs in REPRS for line in reprs.headings)
_REPR = re.compile(rf"[\[(]*(?:(?:{_WRAPPER})\s*[(:]|{_HEADING})|<\w[^<>]*>$")
_CALL = re.compile(r"[A-Za-z_][\w.]*\((?:.*[,)(\[{])?$|[\[({]+['\"\d-]|b['\"]")
_CONSTANTS = ("True", "False", "None")


def is_value(text: str) -> bool:
    """Whether a line is, or begins, the way Python shows a value.

    Example:
        >>> list(map(is_value, ["[[1., 2.],", "Tensor(shape=[2],", "True", "[N, C]", "2 ways"]))
        [True, True, True, False, False]
    """
    if _REPR.match(text):
        return True
    has_value = text in ("[]", "{}", "()")
    for token in tokens(_DTYPE.sub("None", text.partition("  #")[0])):
        is_string = token.kind is Kind.STRING and token.text[0] != "r"
        if token.parts or is_string or token.text in _CONSTANTS:
            has_value = True
        elif token.kind not in (Kind.SPACE, Kind.ELLIPSIS) and token.text not in "[](){},:":
            return False
    return has_value


def is_array(text: str) -> bool:
    """Whether a line begins as an array is shown, or an object without a repr of its own."""
    return bool(_REPR.match(text))


def is_repr(text: str) -> bool:
    """Whether a line begins the way an object or a container is shown, whatever it holds."""
    return bool(_CALL.match(text))


def traceback_height(lines: Sequence[str]) -> int:
    """How many of the lines are a traceback, down to the first line of its exception."""
    error = expected_error("\n".join(lines))
    if error and TRACEBACK_HEADER.match(lines[0].strip()):
        return len(lines) - error.message.count("\n")
    return 0
