"""Recognises text that is output, where there is no run to compare it with."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from doccheck.compare.tokens import TRACEBACK_HEADER, Kind, tokens

_DTYPE = re.compile(r"(?:paddle|torch)\.(?:b?float|u?int|complex|bool)\d*|dtype=[\w.]+")
_REPR = re.compile(
    r"[\[(]*(?:[Tt]ensor|array|(?:paddle|torch)\.Size|Parameter containing)\s*[(:]|<\w[^<>]*>$"
)
_CALL = re.compile(r"[A-Za-z_][\w.]*\((?:.*[,)(\[{])?$|[\[({]+['\"\d-]|b['\"]")
_MESSAGE = re.compile(r"^\w", re.MULTILINE)
_CONSTANTS = ("True", "False", "None")


def is_value(text: str) -> bool:
    """Whether a line is, or begins, the way Python shows a value.

    Example:
        >>> [is_value(text) for text in ("[[1., 2.],", "Tensor(shape=[2],", "True", "[N, C]", "2 ways to do it")]
        [True, True, True, False, False]
    """
    if _REPR.match(text):
        return True
    has_value = text in ("[]", "{}", "()")
    for token in tokens(_DTYPE.sub("None", text.partition("  #")[0])):
        if (
            token.parts
            or (token.kind is Kind.STRING and token.text[0] != "r")
            or token.text in _CONSTANTS
        ):
            has_value = True
        elif token.kind not in (Kind.SPACE, Kind.ELLIPSIS) and token.text not in "[](){},:":
            return False
    return has_value


def is_array(text: str) -> bool:
    """Whether a line begins the way a tensor, an array or an object without a repr of its own is shown."""
    return bool(_REPR.match(text))


def is_repr(text: str) -> bool:
    """Whether a line begins the way an object or a container is shown, whatever it holds."""
    return bool(_CALL.match(text))


def expected_error(want: str) -> str | None:
    """The exception that `want` announces, as the end of a traceback spells it."""
    return split_traceback(want)[1]


def split_traceback(want: str) -> tuple[str, str | None]:
    """The output that stands above a traceback, and its exception. Without a traceback, all of `want` and None."""
    text = textwrap.dedent(want) if "Traceback" in want else ""
    header = TRACEBACK_HEADER.search(text)
    if header and (message := _MESSAGE.search(text, header.end())):
        return text[: header.start()].rstrip("\n"), text[message.start() :]
    return want, None


def traceback_height(lines: Sequence[str]) -> int:
    """How many of the lines belong to a traceback at their top, down to the first line of its exception."""
    error = expected_error("\n".join(lines))
    return (
        len(lines) - error.count("\n") if error and TRACEBACK_HEADER.match(lines[0].strip()) else 0
    )
