"""Decides whether output matches: as text, or else by value."""

from __future__ import annotations

import re
from collections.abc import Callable

from doccheck.compare.tokens import (
    WRITTEN_ADDRESS,
    with_addresses_elided,
    without_colour,
    without_platform_details,
    without_prefixes,
)
from doccheck.compare.values import Tolerance, equal_by_value
from doccheck.config import Settings

_DEVICE_TAG = re.compile(r""",\s*device=(['"])(?:cpu|cuda|hip|mps|npu|xpu)(?::\d+)?\1""")
_PLACE = re.compile(r"place=(?:\w*Place\([\w:]*\)|CPUPlace|CUDAPinnedPlace)")
_ANY_ADDRESS = "0xADDRESS"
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
    if "FIX" in flags:
        got, want = without_platform_details(got), without_platform_details(want)
    if (
        "IGNORE_MAIN" in flags
    ):  # Sphinx runs a page in no module, so what the page defines has no prefix there.
        got, want = got.replace("__main__.", ""), want.replace("__main__.", "")
    matches = _matches_as_doctest if "DOCTEST_CMP" in flags else _matches
    if matches(got, want, flags, settings):
        return True
    return "NUMPY_CMP" in flags and _matches_as_numpy(got, want, flags, settings)


def _matches_as_doctest(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    if got == f"{want}\n" if want else not got:
        return True
    from doccheck.compare.doctest_rules import (
        doctest_accepts,
    )  # The standard library's doctest is slow to import.

    return doctest_accepts(got, want, flags, settings.rtol, settings.atol)


def _matches_as_numpy(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    from doccheck.compare.numpy_rules import numpy_accepts

    return numpy_accepts(
        got, want, settings.rtol, settings.atol, same_dtype="STRICT_DTYPE" in flags
    )


def _matches(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    if got.rstrip("\n") == want or (
        "NORMALIZE_WHITESPACE" in flags and got.split() == want.split()
    ):
        return True
    if "DONT_ACCEPT_BLANKLINE" not in flags:
        want = want.replace("<BLANKLINE>\n", "\n").replace("<BLANKLINE>", "\n")
    got, want = visible_text(got), visible_text(want)
    if _text_matches(got, want, flags):
        return True
    got = with_addresses_elided(got, _ANY_ADDRESS)
    # A number that the real output still has there was no address, so it must stay in the expected output too.
    kept = set(WRITTEN_ADDRESS.findall(got)) if "0x" in want else set()
    want = WRITTEN_ADDRESS.sub(lambda found: found[0] if found[0] in kept else _ANY_ADDRESS, want)
    got, want = (_neutral(text, flags, settings.strict) for text in (got, want))
    return _text_matches(got, want, flags) or equal_by_value(
        got, want, flags, _tolerance(flags, settings)
    )


def error_matches(want: str, got: str, flags: frozenset[str], compare: Comparison) -> bool:
    if compare(want, got, flags):
        return True
    return "IGNORE_EXCEPTION_DETAIL" in flags and compare(
        _class_name(want), _class_name(got), flags
    )


def _class_name(message: str) -> str:
    name = re.split(r"[:\n]", message, maxsplit=1)[0]
    return name.rpartition(".")[2] or name


def visible_text(text: str) -> str:
    """`text` without colour codes, white space at the end of lines, and what a carriage return overwrites."""
    return "\n".join(
        line.rstrip(" \t\r").rpartition("\r")[2]
        for line in without_colour(text).rstrip().split("\n")
    )


def _text_matches(got: str, want: str, flags: frozenset[str]) -> bool:
    if flags & {"NORMALIZE_WHITESPACE", "IGNORE_WHITESPACE"}:
        gap = "" if "IGNORE_WHITESPACE" in flags else " "
        got, want = gap.join(got.split()), gap.join(want.split())
    parts = want.split("...") if "ELLIPSIS" in flags else [want]
    if _has_parts(got, parts):
        return True
    return "NORMALIZE_REPR" in flags and (
        _has_parts(_unquoted(got), parts) or got == _unquoted(want)
    )


def _has_parts(got: str, parts: list[str]) -> bool:
    """Whether `got` is these parts with anything between them."""
    if len(parts) == 1:
        return got == parts[0]
    first, last = parts[0].rstrip(), parts[-1].lstrip()
    at, end = len(first), len(got) - len(last)
    if at > end or not got.startswith(first) or not got.endswith(last):
        return False
    for part in map(str.strip, parts[1:-1]):
        if (at := got.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _neutral(text: str, flags: frozenset[str], strict: bool) -> str:
    """`text` without device tags, the prefixes of strings and, where the flags say so, runs of white space."""
    if flags & {"NORMALIZE_WHITESPACE", "IGNORE_WHITESPACE"}:
        text = " ".join(text.split())
    prefixes = "u" if strict and "ALLOW_BYTES" not in flags else "ub"
    if any(prefix + quote in text for prefix in prefixes for quote in "'\""):
        text = without_prefixes(text, prefixes)
    return _PLACE.sub("place=Place", _DEVICE_TAG.sub("", text))


def _tolerance(flags: frozenset[str], settings: Settings) -> Tolerance | None:
    if not flags & {"FLOAT_CMP", "NUMBER"}:
        return None
    # Half a unit is true rounding. A whole one also accepts digits that were cut off.
    units = 0.5 if settings.strict else 1.0
    return Tolerance(settings.rtol, settings.atol, 1 if "NUMBER" in flags else 4, units)
