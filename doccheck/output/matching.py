"""Decides whether output matches: by xdoctest's rules for text, or else by value."""

from __future__ import annotations

import re
from collections.abc import Callable

from doccheck.output.values import Tolerance, equal_by_value
from doccheck.settings import Settings

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_LONG_GAP = re.compile(r"(?<![ \t])[ \t]{200,}")
_BYTES_PREFIX = re.compile(r"""\bb(?=['"])""")
_TEXT_FLAGS = ("DONT_ACCEPT_BLANKLINE", "ELLIPSIS", "IGNORE_WHITESPACE", "NORMALIZE_REPR", "NORMALIZE_WHITESPACE")
# Given the expected output, the real output and the flags in force, says whether they match.
Comparison = Callable[[str, str, frozenset[str]], bool]


def built_in_comparison(settings: Settings) -> Comparison:
    return lambda want, got, flags: output_matches(got, want, flags, settings)


def output_matches(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    """Whether `got` is acceptable where `want` is expected.

    Example:
        >>> settings = Settings()
        >>> output_matches("0.33333334", "0.3333", settings.default_flags, settings)
        True
    """
    if got.rstrip("\n") == want or ("NORMALIZE_WHITESPACE" in flags and got.split() == want.split()):
        return True
    if _text_matches(got, want, flags, settings.strict):
        return True
    if "DONT_ACCEPT_BLANKLINE" not in flags:
        want = want.replace("<BLANKLINE>", "")
    tolerance = Tolerance(settings.rtol, settings.atol, decimals=1 if "NUMBER" in flags else 4)
    by_value = bool(flags & {"FLOAT_CMP", "NUMBER"})
    return equal_by_value(_COLOUR.sub("", got), want, flags, tolerance if by_value else None)


def error_matches(want: str, got: str, flags: frozenset[str], compare: Comparison) -> bool:
    if compare(want, got, flags):
        return True
    return "IGNORE_EXCEPTION_DETAIL" in flags and compare(_class_name(want), _class_name(got), flags)


def _class_name(message: str) -> str:
    name = re.split(r"[:\n]", message, maxsplit=1)[0]
    return name.rpartition(".")[2] or name


def _text_matches(got: str, want: str, flags: frozenset[str], strict: bool) -> bool:
    # Imported late: it takes a tenth of a second, and most output is simply equal.
    from xdoctest.checker import check_output

    loose = bool(flags & {"NORMALIZE_WHITESPACE", "IGNORE_WHITESPACE"})

    def prepared(text: str) -> str:
        # xdoctest takes quadratic time over a long run of blanks, and holds b'a' and 'a' to be the same.
        text = _LONG_GAP.sub(lambda gap: " " if loose else f" <{len(gap[0])} blanks> ", text)
        return _BYTES_PREFIX.sub("bytes", text) if strict else text

    state = {flag: flag in flags for flag in _TEXT_FLAGS}
    return bool(check_output(prepared(got), prepared(want), state))  # type: ignore[arg-type]
