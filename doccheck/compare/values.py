"""Compares output by value: the same text around the numbers, and floats within a tolerance.

Only the expected output is divided into tokens. The real output, which may be huge, is read just where they lead.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, number_at, precision_of, tokens, value_of

_INEXACT = (Kind.FLOAT, Kind.COMPLEX)
_NUMBER_START = re.compile(r"(?<![-+])[-+(.0-9ni]")
# A real float is taken to be at most this many characters wider than the expected one.
_EXTRA_WIDTH = 60
# The search between ellipses may compare ten tokens for each character of the real output, within these bounds.
_LEAST_EFFORT, _MOST_EFFORT = 50_000, 500_000


class Tolerance(NamedTuple):
    """An expected float with at least `decimals` decimals may also be off by `units` of its last digit."""

    rtol: float
    atol: float
    decimals: int = 4
    units: float = 1.0

    def allows(self, got: Token, want: Token) -> bool:
        size = math.hypot(*map(value_of, want.parts))
        allowed = self.atol + self.rtol * size if math.isfinite(size) else 0.0
        pairs = zip(got.parts, want.parts, strict=True)
        return all(one == other or self._is_close(one, other, allowed) for one, other in pairs)

    def _is_close(self, got: str, want: str, allowed: float) -> bool:
        real, expected = value_of(got), value_of(want)
        if not (math.isfinite(real) and math.isfinite(expected)):
            return got.rstrip(".") == want.rstrip(".") or (
                math.isnan(real) and math.isnan(expected)
            )
        decimals, unit = precision_of(want)
        # The factor keeps a difference that is exactly at the limit from being lost to binary rounding.
        rounding = self.units * unit * (1 + 1e-6) if decimals >= self.decimals else 0.0
        return abs(real - expected) <= max(allowed, rounding)


class _Piece(NamedTuple):
    """A token of the expected output.

    Attributes:
        is_padded: Whether a space before it is optional.
        is_partial: Whether it stands beside an ellipsis, so that it may be only a part of a number.
    """

    token: Token
    is_padded: bool
    is_partial: bool


def equal_by_value(got: str, want: str, flags: frozenset[str], tolerance: Tolerance | None) -> bool:
    """Whether `got` says the same as `want`. Without a tolerance, numbers are compared as text.

    Where the flags relax white space, both texts must come with single spaces.

    Example:
        >>> flags, tolerance = frozenset({"ELLIPSIS", "NORMALIZE_WHITESPACE"}), Tolerance(1e-5, 1e-7)
        >>> equal_by_value("[0.10000001, 7, 0.2]", "[0.1, ..., 0.2]", flags, tolerance)
        True
        >>> equal_by_value("[1.0]", "[1]", flags, tolerance)
        False
    """
    search = _Search(
        got, tolerance, min(max(10 * len(got), _LEAST_EFFORT), _MOST_EFFORT) + 2 * len(want)
    )
    first, *others = _segments(want, flags)
    at = search.match(first, 0)
    if at is None or not others:
        return at == len(got)
    *middle, last = others
    if middle and search.find(last, at, at_end=True) is None:
        return False  # The end is quick to check, and the middle is not.
    # The leftmost place of each segment leaves the most room for the rest, so no other place needs to be tried.
    for segment in middle:
        at = None if at is None else search.find(segment, at)
    return at is not None and search.find(last, at, at_end=True) is not None


def _segments(want: str, flags: frozenset[str]) -> list[list[_Piece]]:
    """The pieces between the ellipses."""
    groups: list[list[Token]] = [[]]
    for token in tokens(want, split_strings=True):
        if token.kind is Kind.ELLIPSIS and "ELLIPSIS" in flags:
            groups.append([])
        else:
            groups[-1].append(token)
    return [
        _pieces(group, flags, number > 0, number < len(groups) - 1)
        for number, group in enumerate(groups)
    ]


def _pieces(
    group: list[Token], flags: frozenset[str], open_start: bool, open_end: bool
) -> list[_Piece]:
    solid = [at for at, token in enumerate(group) if token.kind is not Kind.SPACE]
    pieces = []
    for before, at in zip([None, *solid], solid, strict=False):
        is_padded = "IGNORE_WHITESPACE" in flags or (
            "NORMALIZE_WHITESPACE" in flags
            and before is not None
            and _may_pad(group[before], *group[at : at + 2])
        )
        if (
            at
            and group[at - 1].kind is Kind.SPACE
            and not is_padded
            and not (open_start and before is None)
        ):
            pieces.append(_Piece(group[at - 1], False, False))
        pieces.append(
            _Piece(
                group[at],
                is_padded,
                (open_start and before is None) or (open_end and at == solid[-1]),
            )
        )
    return pieces


def _may_pad(before: Token, after: Token, following: Token | None = None) -> bool:
    """Whether a space between two tokens can be mere layout: arrays pad their columns, and long reprs break lines."""
    is_field = after.kind is Kind.WORD and following == Token(Kind.MARK, "=")
    if before.kind is Kind.MARK and before.text in "[(":
        return bool(after.parts) or after.text in ("True", "False") or is_field
    return before.kind in _INEXACT or (after.kind in _INEXACT and before.text not in "+-")


class _Search:
    def __init__(self, got: str, tolerance: Tolerance | None, effort: int) -> None:
        self._got, self._tolerance, self._effort = got, tolerance, effort

    def match(self, segment: list[_Piece], at: int) -> int | None:
        """Where the segment ends, if it starts at `at`."""
        got = self._got
        for token, is_padded, is_partial in segment:
            self._effort -= 1
            at += is_padded and got.startswith(" ", at)
            found = number_at(got, at) if token.kind in _INEXACT else None
            as_text = token.kind not in _INEXACT or (is_partial and (found or not is_padded))
            if found and self._is_same(found, token):
                at += len(found.text)
            elif as_text and got.startswith(token.text, at):
                at += len(token.text)
            else:
                return None
        return at

    def find(self, segment: list[_Piece], at: int, *, at_end: bool = False) -> int | None:
        """Where the segment ends at its first place from `at` on. With `at_end` it must end the output."""
        if not segment:
            return at
        if at_end:
            widest = sum(
                len(token.text) + (_EXTRA_WIDTH if token.kind in _INEXACT else 1)
                for token, *_ in segment
            )
            at = max(at, len(self._got) - widest)
        first = segment[0].token
        opening = _NUMBER_START if first.kind in _INEXACT else re.compile(re.escape(first.text))
        while self._effort > 0 and (candidate := opening.search(self._got, at)):
            end = self.match(segment, candidate.start())
            if end is not None and (not at_end or end == len(self._got)):
                return end
            at = candidate.start() + 1
        return None

    def _is_same(self, got: Token, want: Token) -> bool:
        if got.text == want.text:
            return True
        return (
            got.kind is want.kind
            and self._tolerance is not None
            and self._tolerance.allows(got, want)
        )
