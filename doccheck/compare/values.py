"""Compares output by value: the same text around the numbers, and floats by a rule of their own.

Only the expected output is divided into tokens. The real output, which may be huge, is read just
where they lead.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, number_at, precision_of, tokens, value_of
from doccheck.config import Settings
from doccheck.syntax.scanner import bracket_balance

# No output holds these two characters, so they can serve as marks. The first replaces each space
# within a string of the real output, where NORMALIZE_WHITESPACE does not apply.
EXACT_SPACE = "\ufdd0"
# The second replaces each device tag. The expected output may leave a tag out, but not add one.
DEVICE_TAG = "\ufdd1"

_INEXACT = (Kind.FLOAT, Kind.COMPLEX)
_NUMBER_START = re.compile(r"(?<![-+])[-+(.0-9ni]")
_GAP = re.compile(rf"[\s{EXACT_SPACE}]*")
# A real float is taken to be at most this many characters wider than the expected one.
_EXTRA_WIDTH = 60
# The search may compare ten tokens for each character of the real output, within these bounds.
_LEAST_EFFORT, _MOST_EFFORT = 50_000, 500_000

# The noise of float32. It takes the place of `rtol` and `atol` where the settings leave them out.
_NOISE_RTOL, _NOISE_ATOL = 1e-5, 1e-7
# With fewer decimals a number reads as exact: 0.3 does not stand for 0.34.
_ROUNDED_DECIMALS = 4
# A real number such as 1e-08 is a chosen constant and not float32's noise. An expected 0.0 matches
# it only if it is as small as the noise of float64.
_FEW_DIGITS = re.compile(r"[-+]?\d(?:\.\d?0*)?e-\d+", re.IGNORECASE)
_FLOAT64_NOISE = 1e-13

# Says whether two numbers match. It is given the real one, the expected one, and whether the
# expected one stands in prose, where 3.10 may be a version.
IsClose = Callable[[Token, Token, bool], bool]


class _Piece(NamedTuple):
    """A token of the expected output.

    Attributes:
        gap: The white space before it.
        is_padded: Whether that white space is optional.
        is_partial: Whether it stands beside an ellipsis, so that it may be a part of a number.
        in_prose: Whether it stands among words rather than in a list of values.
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
        return False  # This spares the slow search for the segments in the middle.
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
            if token.text != DEVICE_TAG and got.startswith(DEVICE_TAG, at):
                at += 1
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


def tolerances(settings: Settings) -> tuple[float, float]:
    """The settings `rtol` and `atol`, with the noise of float32 for one that is not set."""
    rtol = _NOISE_RTOL if settings.rtol is None else settings.rtol
    atol = _NOISE_ATOL if settings.atol is None else settings.atol
    return rtol, atol


class FloatRule(NamedTuple):
    """The rule of FLOAT_CMP: every digit that is written has to be right.

    Attributes:
        decimals: How many decimals it takes for the expected number to count as rounded.
        is_real_shortened: Whether the real number may be a rounding of the expected one, however
            far apart that leaves them.

    Example:
        >>> from doccheck.compare.tokens import tokens
        >>> [FloatRule(Settings()).allows(*tokens("0.66666"), *tokens(want))
        ...  for want in ("0.6667", "0.6666", "0.6665", "0.67")]
        [True, True, False, False]
    """

    settings: Settings
    decimals: int = _ROUNDED_DECIMALS
    is_real_shortened: bool = False

    @classmethod
    def of(cls, settings: Settings, flags: frozenset[str]) -> FloatRule:
        return cls(settings, 1 if "NUMBER" in flags else _ROUNDED_DECIMALS)

    def allows(self, got: Token, want: Token, in_prose: bool = False) -> bool:
        if in_prose and _differ_as_versions(got.text, want.text):
            return False
        size = math.hypot(*map(value_of, want.parts))
        pairs = zip(got.parts, want.parts, strict=True)
        return all(self._is_close(real, written, size) for real, written in pairs)

    def _is_close(self, real: str, written: str, size: float) -> bool:
        """Compares one part of a number. `size` is the magnitude of the whole expected number."""
        distance = abs(value_of(real) - value_of(written))
        if not math.isfinite(distance + size):
            # Digits beyond the range of a float also read as infinity.
            is_spelt_out = not any(map(str.isdigit, real + written))
            return real == written or (
                is_spelt_out and str(value_of(real)) == str(value_of(written))
            )
        settings = self.settings
        is_asked_for = settings.rtol is not None or settings.atol is not None
        if is_asked_for and distance <= (settings.atol or 0) + (settings.rtol or 0) * size:
            return True
        rtol, atol = tolerances(settings)
        decimals = precision_of(written)[0]
        if not size and _FEW_DIGITS.fullmatch(real):
            atol = min(atol, _FLOAT64_NOISE)
        is_noise = distance <= atol + rtol * size
        if _is_shortened(written, real, may_cut_off=not settings.strict):
            return is_noise or decimals >= self.decimals
        if decimals >= _ROUNDED_DECIMALS and distance <= rtol * size:
            return True
        if precision_of(real)[0] < _ROUNDED_DECIMALS or not (is_noise or self.is_real_shortened):
            return False
        return _is_shortened(real, written, may_cut_off=False)


def _is_shortened(short: str, long: str, *, may_cut_off: bool) -> bool:
    """Whether `long` gives `short` when it is rounded, or cut off, at the last digit of `short`."""
    try:
        kept, full = Decimal(short), Decimal(long)
        unit = Decimal(1).scaleb(kept.as_tuple().exponent)  # type: ignore[arg-type]
        is_towards_zero = abs(kept) <= abs(full)
        distance = abs(full - kept)
    except ArithmeticError:  # The exponent is beyond all bounds.
        return False
    return 2 * distance <= unit or (may_cut_off and is_towards_zero and distance < unit)


def _differ_as_versions(got: str, want: str) -> bool:
    """Whether they differ as 3.1 and 3.10 do."""
    digits = got.rstrip("0")
    is_short = max(precision_of(got)[0], precision_of(want)[0]) < _ROUNDED_DECIMALS
    return is_short and digits == want.rstrip("0") and digits[-1].isdigit()
