"""Compares output by value: the same text around the numbers, and floats within a tolerance."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_UNSIGNED = r"(?:(?:\d+(?:\.(?!\.\.(?!\.))\d*)?|\.\d+)(?:[eE][-+]?\d+)?|nan\.?|inf\.?)"
_COMPLEX = rf"(?:(?P<real>[-+]?{_UNSIGNED}) *(?=[-+]))?(?P<imag>[-+]?{_UNSIGNED})j"
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<ellipsis>\.\.\.)
    |(?P<string>(?<!\w)[bru]?(?:'(?:[^'\\\n]|\\.){{0,2000}}'|"(?:[^"\\\n]|\\.){{0,2000}}")(?!\w))
    |(?P<version>\d+(?:\.\d+){{2,}})
    |(?P<complex>(?P<open>\()?{_COMPLEX.replace(" ", "[ ]")}(?(open)\)|(?!\w)))
    |(?P<number>(?:(?<![\w.])[-+]|(?<!\w)(?<!\w\.)){_UNSIGNED}(?!\w|(?<=\d)\.\d)(?<!\.(?=\d)))
    |(?P<word>\w+|.)""",
    re.VERBOSE,
)
_WITH_UNIT = re.compile(r"\d+\.\d+(?=[a-zA-Z])")
_STRING_PART = re.compile(r"\s+|\.\.\.|\w+|.")
_DEVICE_TAG = re.compile(r""",\s*device=(['"])(?:cpu|cuda|hip|mps|npu|xpu)(?::\d+)?\1""")
_PLACE = re.compile(r"\bplace=(?:\w*Place\((?:\w+(?::\w+)?)\)|CPUPlace|CUDAPinnedPlace)")
_ADDRESS = re.compile(r"(?<=\bat )0x(?:[0-9a-fA-F]{4,}\b|(?=\.\.\.))(?:\.\.\.)?|\b0x[0-9a-f]{12}\b|\b0x\.\.\.")
# Searching for the text between two ellipses may take this many comparisons for each token of both texts.
_EFFORT = 50


class Tolerance(NamedTuple):
    """`decimals` is how many an expected float must show for one unit of its last digit to be allowed."""

    rtol: float
    atol: float
    decimals: int = 4


class _Token(NamedTuple):
    kind: str
    text: str
    parts: tuple[str, ...] = ()  # The written numbers of a float or complex number.


def equal_by_value(got: str, want: str, flags: frozenset[str], tolerance: Tolerance | None) -> bool:
    """Whether `got` says the same as `want`. Without a tolerance, numbers are compared as text.

    Example:
        >>> flags, tolerance = frozenset({"ELLIPSIS", "NORMALIZE_WHITESPACE"}), Tolerance(1e-5, 1e-7)
        >>> equal_by_value("[0.10000001, 7, 0.2]", "[0.1, ..., 0.2]", flags, tolerance)
        True
        >>> equal_by_value("[1.0]", "[1]", flags, tolerance)
        False
    """
    found = _tokens(got, flags, ellipsis=False)
    segments: list[list[_Token]] = [[]]
    for token in _tokens(want, flags, ellipsis="ELLIPSIS" in flags):
        if token.kind == "ellipsis":
            segments.append([])
        else:
            segments[-1].append(token)
    return _Search(found, tolerance, _EFFORT * (len(found) + len(want))).matches(segments)


def _split(text: str, *, ellipsis: bool) -> Iterator[_Token]:
    text = _ADDRESS.sub("0x0", _PLACE.sub("place=Place", _DEVICE_TAG.sub("", text.strip())))
    at = 0
    while match := _TOKEN.match(text, at):
        kind, piece = match.lastgroup or "", match[0]
        if kind == "word" and (measure := _WITH_UNIT.match(text, at)):
            kind, piece = "number", measure[0]
        at += len(piece)
        if kind == "string":
            # In pieces, so that an ellipsis works inside it. None of them is a number.
            for part in _STRING_PART.findall(piece):
                yield _Token("space" if part.isspace() else "ellipsis" if part == "..." and ellipsis else "word", part)
        elif kind == "complex":
            yield _Token(kind, piece, (match["real"] or "0", match["imag"]))
        elif kind == "number" and not piece.lstrip("+-").isdigit():
            yield _Token("float", piece, (piece,))
        else:
            yield _Token(kind if kind == "space" or (kind == "ellipsis" and ellipsis) else "word", piece)


def _tokens(text: str, flags: frozenset[str], *, ellipsis: bool) -> list[_Token]:
    tokens = list(_split(text, ellipsis=ellipsis))
    loose = bool(flags & {"NORMALIZE_WHITESPACE", "IGNORE_WHITESPACE"})
    kept = []
    for at, token in enumerate(tokens):
        before, after = tokens[max(at - 1, 0)].kind, tokens[min(at + 1, len(tokens) - 1)].kind
        if token.kind == "space":
            # Arrays pad their floats, so the space beside one changes with its digits.
            beside = {before, after} & ({"ellipsis", "float", "complex"} if loose else {"ellipsis"})
            if not beside and "IGNORE_WHITESPACE" not in flags:
                kept.append(_Token("word", " " if loose else re.sub(r"^[ \t]+(?=\n)", "", token.text)))
        elif token.kind != "ellipsis" and "ellipsis" in (before, after):
            # What touches an ellipsis may be only the start or the end of a number or word.
            kept.append(token._replace(kind=f"{token.kind} {'start' if after == 'ellipsis' else 'end'}"))
        else:
            kept.append(token)
    return kept


def _unit(written: str, least_decimals: int) -> float:
    """One unit of the last digit, or 0 where too few decimals are shown for that to be a rounding."""
    digits, _, exponent = written.lower().partition("e")
    decimals = len(digits.partition(".")[2])
    return float(f"1e{int(exponent[:6] or 0) - decimals}") if decimals >= least_decimals else 0.0


def _value(written: str) -> float:
    return float(written.rstrip(".") if written.endswith(("n.", "f.")) else written)


class _Search:
    def __init__(self, found: list[_Token], tolerance: Tolerance | None, effort: int) -> None:
        self._found, self._tolerance, self._effort = found, tolerance, effort

    def matches(self, segments: list[list[_Token]]) -> bool:
        first, last, count = segments[0], segments[-1], len(self._found)
        if len(segments) == 1:
            return len(first) == count and self._mismatch(first, 0) is None
        at, end = len(first), count - len(last)
        if at > end or self._mismatch(first, 0) is not None or self._mismatch(last, end) is not None:
            return False
        # The leftmost place of each segment leaves the most room for the rest, so nothing is ever tried twice.
        for segment in filter(None, segments[1:-1]):
            suspect: int | None = 0
            while suspect is not None:
                if at + len(segment) > end or self._effort < 0:
                    return False
                # The token that failed last time is likely to fail again.
                if self._same(self._found[at + suspect], segment[suspect]):
                    suspect = self._mismatch(segment, at)
                at += len(segment) if suspect is None else 1
        return True

    def _mismatch(self, segment: list[_Token], at: int) -> int | None:
        return next((n for n, token in enumerate(segment) if not self._same(self._found[at + n], token)), None)

    def _same(self, got: _Token, want: _Token) -> bool:
        self._effort -= 1
        if got.text == want.text:
            return True
        kind, _, part = want.kind.partition(" ")
        if part and (got.text.startswith(want.text) if part == "start" else got.text.endswith(want.text)):
            return True
        if not want.parts or got.kind != kind or self._tolerance is None:
            return False
        rtol, atol, decimals = self._tolerance
        size = math.hypot(*map(_value, want.parts))
        allowed = atol + rtol * size if math.isfinite(size) else 0.0
        return all(
            one.lstrip("+-").rstrip(".") == other.lstrip("+-").rstrip(".") == "nan"
            or one.rstrip(".") == other.rstrip(".")
            # The factor keeps a difference of exactly one unit from being lost to binary rounding.
            or abs(_value(one) - _value(other)) <= max(allowed, _unit(other, decimals) * (1 + 1e-6))
            for one, other in zip(got.parts, want.parts, strict=True)
        )
