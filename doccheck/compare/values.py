"""Compares output by value: the same text around the numbers, and floats by a rule of their own.

Only the expected output is divided into tokens. The real output, which may be huge, is read just
where they lead.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, number_at, tokens
from doccheck.syntax.scanner import bracket_balance

# Two characters that no output holds. In the real output, the first stands for a space that counts.
EXACT_SPACE = "\ufdd0"
# This stands for a device tag. The expected output may leave one out, but may not add one.
DEVICE_TAG = "\ufdd1"

_INEXACT = (Kind.FLOAT, Kind.COMPLEX)
_NUMBER_START = re.compile(r"(?<![-+])[-+(.0-9ni]")
_GAP = re.compile(rf"[\s{EXACT_SPACE}]*")
# A real float is taken to be at most this many characters wider than the expected one.
_EXTRA_WIDTH = 60
# The search may compare ten tokens for each character of the real output, within these bounds.
_LEAST_EFFORT, _MOST_EFFORT = 50_000, 500_000

# Given a real number, an expected one and whether that stands in prose, says whether they match.
IsClose = Callable[[Token, Token, bool], bool]


class _Piece(NamedTuple):
    """A token of the expected output.

    Attributes:
        gap: The white space before it.
        is_padded: Whether that white space is optional.
        is_partial: Whether it stands beside an ellipsis, so that it may be a part of a number.
    """

    token: Token
    gap: str
    is_padded: bool
    is_partial: bool
    in_prose: bool


def equal_by_value(got: str, want: str, flags: frozenset[str], is_close: IsClose | None) -> bool:
    """Whether `got` says the same as `want`. Without `is_close`, numbers are compared as text.

    Example:
        >>> flags = frozenset({"ELLIPSIS", "NORMALIZE_WHITESPACE"})
        >>> equal_by_value("[ 1.5,  7, 2.5]", "[1.5, ..., 2.5]", flags, None)
        True
    """
    any_spacing = bool(flags & {"NORMALIZE_WHITESPACE", "IGNORE_WHITESPACE"})
    if any_spacing:
        got, want = " ".join(got.split()), want.strip()
    effort = min(max(10 * len(got), _LEAST_EFFORT), _MOST_EFFORT) + 2 * len(want)
    search = _Search(got, is_close, any_spacing, effort)
    first, *others = _segments(want, flags)
    at = search.match(first, 0)
    if at is None or not others:
        return at == len(got)
    *middle, last = others
    if middle and search.find(last, at, at_end=True) is None:
        return False  # The end is quick to check, and the middle is not.
    # The leftmost place of a segment leaves the most room for the rest, so no other is tried.
    for segment in middle:
        at = None if at is None else search.find(segment, at)
    return at is not None and search.find(last, at, at_end=True) is not None


def _segments(want: str, flags: frozenset[str]) -> list[list[_Piece]]:
    """The pieces between the ellipses."""
    found = list(tokens(want, split_strings=True))
    has_words = any(token.kind is Kind.WORD for token in found)
    segments: list[list[_Piece]] = [[]]
    gap, depth = "", 0
    for at, token in enumerate(found):
        segment = segments[-1]
        if token.kind is Kind.SPACE:
            gap = token.text
            continue
        if token.kind is Kind.ELLIPSIS and "ELLIPSIS" in flags:
            segment[-1:] = [piece._replace(is_partial=True) for piece in segment[-1:]]
            segments.append([])
        elif segment:
            before = segment[-1].token
            is_padded = "IGNORE_WHITESPACE" in flags or (
                "NORMALIZE_WHITESPACE" in flags and _may_pad(before, *found[at : at + 2])
            )
            in_prose = has_words and (depth <= 0 or before.kind is Kind.WORD)
            segment.append(_Piece(token, gap, is_padded, False, in_prose))
        else:
            follows_ellipsis = len(segments) > 1
            gap = "" if follows_ellipsis else gap
            segment.append(_Piece(token, gap, False, follows_ellipsis, has_words and depth <= 0))
        gap = ""
        depth += bracket_balance(token.text) if token.kind is Kind.MARK else 0
    return segments


def _may_pad(before: Token, after: Token, following: Token | None = None) -> bool:
    """Whether a space between two tokens can be layout, as where an array pads its columns."""
    is_field = after.kind is Kind.WORD and following == Token(Kind.MARK, "=")
    if before.kind is Kind.MARK and before.text in "[(":
        return bool(after.parts) or after.text in ("True", "False") or is_field
    return before.kind in _INEXACT or (after.kind in _INEXACT and before.text not in "+-")


class _Search:
    """Looks for segments of the expected output in the real one, until its effort is used up."""

    def __init__(self, got: str, is_close: IsClose | None, any_spacing: bool, effort: int) -> None:
        self._got, self._is_close = got, is_close
        self._any_spacing, self._effort = any_spacing, effort

    def match(self, segment: list[_Piece], at: int) -> int | None:
        """Where the segment ends, if it starts at `at`."""
        got = self._got
        for piece in segment:
            token = piece.token
            self._effort -= 1
            at += token.text != DEVICE_TAG and got.startswith(DEVICE_TAG, at)
            gap = _GAP.match(got, at)[0]  # type: ignore[index]
            if not self._is_same_gap(gap, piece):
                return None
            at += len(gap)
            found = number_at(got, at) if token.kind in _INEXACT else None
            as_text = token.kind not in _INEXACT or (
                piece.is_partial and (found or not piece.is_padded)
            )
            if found and self._is_same_number(found, piece):
                at += len(found.text)
            elif as_text and got.startswith(token.text, at):
                at += len(token.text)
            else:
                return None
        return at

    def find(self, segment: list[_Piece], at: int, *, at_end: bool = False) -> int | None:
        """Where the segment's first match from `at` on ends. With `at_end` it ends the output."""
        if not segment:
            return at
        if at_end:
            widest = sum(len(piece.gap + piece.token.text) + 2 for piece in segment)
            widest += _EXTRA_WIDTH * sum(piece.token.kind in _INEXACT for piece in segment)
            at = max(at, len(self._got) - widest)
        first = segment[0].token
        opening = _NUMBER_START if first.kind in _INEXACT else re.compile(re.escape(first.text))
        while self._effort > 0 and (candidate := opening.search(self._got, at)):
            end = self.match(segment, candidate.start())
            if end is not None and (not at_end or end == len(self._got)):
                return end
            at = candidate.start() + 1
        return None

    def _is_same_gap(self, gap: str, piece: _Piece) -> bool:
        if EXACT_SPACE in gap:  # A long string may still be broken at any of its spaces.
            return len(gap) == len(piece.gap) or "\n" in piece.gap
        if self._any_spacing:
            return piece.is_padded or bool(gap) == bool(piece.gap)
        return gap == piece.gap

    def _is_same_number(self, got: Token, piece: _Piece) -> bool:
        want = piece.token
        if got.text == want.text or not self._is_close or got.kind is not want.kind:
            return got.text == want.text
        return self._is_close(got, want, piece.in_prose)
