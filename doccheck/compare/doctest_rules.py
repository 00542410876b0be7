"""DOCTEST_CMP: doctest's own comparison, with the flags that pytest and doctestplus add to it."""

from __future__ import annotations

import doctest
import math
import re
from functools import partial

from doccheck.compare.tokens import Token, precision_of, value_of, without_prefixes
from doccheck.compare.values import equal_by_value

_STANDARD_FLAGS = (
    "DONT_ACCEPT_BLANKLINE",
    "DONT_ACCEPT_TRUE_FOR_1",
    "ELLIPSIS",
    "NORMALIZE_WHITESPACE",
)
_PREFIXES = {"ALLOW_BYTES": "b", "ALLOW_UNICODE": "u"}
# pytest's NUMBER rounds whatever has a point or an exponent, also within a string or a word.
_FLOAT = re.compile(
    r"[-+]?(?:(?<!\d)\d+(?:\.\d*|(?=[eE][-+]?\d))|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII
)
_BLANKLINE = re.compile(r"^<BLANKLINE>[^\S\n]*$", re.MULTILINE)
# This is the standard library's own class, even where a pytest plug-in such as doctestplus has
# replaced `doctest.OutputChecker` by a subclass.
_CHECKER = doctest.OutputChecker.__mro__[-2]()


def doctest_accepts(
    got: str, want: str, flags: frozenset[str], rtol: float = 0, atol: float = 0
) -> bool:
    """Whether `got` is acceptable where `want` is expected. The tolerances are those of FLOAT_CMP.

    Example:
        >>> [doctest_accepts("0.667\\n", "0.66", frozenset(flags)) for flags in ([], ["NUMBER"])]
        [False, True]
    """
    prefixes = "".join(letter for flag, letter in _PREFIXES.items() if flag in flags)
    got, want = without_prefixes(got, prefixes), without_prefixes(want, prefixes)
    if "IGNORE_WHITESPACE" in flags:
        got, want = "".join(got.split()), "".join(_BLANKLINE.sub("", want).split())
    got, want = got + "\n" * (got[-1:] not in ("", "\n")), want and f"{want}\n"
    readings = [got]
    if "NUMBER" in flags:
        readings.append(_rounded_like(got, want))
    if "NORMALIZE_REPR" in flags and got[:1] in ("'", '"') and got[-2] == got[0]:
        readings.append(f"{got[1:-2]}\n")
    standard = sum(getattr(doctest, name) for name in _STANDARD_FLAGS if name in flags)
    if any(_CHECKER.check_output(want, reading, standard) for reading in readings):
        return True
    if "FLOAT_CMP" not in flags:
        return False
    want = want if "DONT_ACCEPT_BLANKLINE" in flags else _BLANKLINE.sub("", want)
    # doctestplus counts the white space before a float as part of it.
    got, want = (re.sub(r"(?<=\S)\s+(?=[-+]?[0-9]*\.[0-9])", " ", text) for text in (got, want))
    is_close = partial(_is_close, rtol, atol)
    return equal_by_value(got.removesuffix("\n"), want.removesuffix("\n"), flags, is_close)


def _is_close(rtol: float, atol: float, got: Token, want: Token, in_prose: bool) -> bool:
    """doctestplus's FLOAT_CMP: real and imaginary parts count apart, and integers as text."""
    for real, written in zip(got.parts, want.parts, strict=True):
        found, expected = value_of(real), value_of(written)
        are_floats = not any(text.lstrip("+-").isdigit() for text in (real, written))
        is_near = abs(found - expected) <= atol + rtol * abs(expected) < math.inf
        if real != written and not (are_floats and (is_near or str(found) == str(expected))):
            return False
    return True


def _rounded_like(got: str, want: str) -> str:
    """`got` with the expected spelling for each float that is within a unit of its last digit."""
    written = _FLOAT.findall(want)
    if len(written) != len(_FLOAT.findall(got)):
        return got
    remaining = iter(written)

    def spelling(real: re.Match[str]) -> str:
        expected: str = next(remaining)
        is_near = abs(float(real[0]) - float(expected)) <= precision_of(expected)[1] < math.inf
        return expected if is_near else real[0]

    return _FLOAT.sub(spelling, got)
