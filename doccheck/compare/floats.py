"""Decides whether a float in the real output is the one that the expected output shows."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import NamedTuple

from doccheck.compare.tokens import Token, precision_of, value_of
from doccheck.config import Settings

# What stands in for `rtol` and `atol` where the settings leave them out: the noise of float32.
NOISE_RTOL, NOISE_ATOL = 1e-5, 1e-7
# With fewer decimals a number reads as exact: 0.3 does not stand for 0.34.
_ROUNDED_DECIMALS = 4
# A number such as 1e-08 was chosen by someone, so zero stands for it only if it is far smaller.
_FEW_DIGITS = re.compile(r"[-+]?\d(?:\.\d?0*)?e-\d+", re.IGNORECASE)
_FLOAT64_NOISE = 1e-13


def tolerances(settings: Settings) -> tuple[float, float]:
    """`rtol` and `atol`, for the comparisons that go by these two alone."""
    rtol = NOISE_RTOL if settings.rtol is None else settings.rtol
    atol = NOISE_ATOL if settings.atol is None else settings.atol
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
