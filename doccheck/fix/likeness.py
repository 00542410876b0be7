"""Tells whether old text could be another draw of the same random output."""

from __future__ import annotations

import re

from doccheck.collect.comments import without_random_remark
from doccheck.compare.agreement import values_agree
from doccheck.compare.tokens import Kind, Token, tokens
from doccheck.config import Settings

_OPENING = re.compile(r"\[[\[\s]*")


def same_shape(old: str, new: str, settings: Settings) -> bool:
    """Whether both have the same words and the same nesting, whatever their numbers, truth values and strings are.

    Example:
        >>> [same_shape(old, "[0.5 0.25]", Settings()) for old in ("[0.1, 0.9]", "[0.1]", "[[0.1, 0.9]]", "[3, 4]")]
        [True, False, False, False]
    """
    said, shown = (
        list(tokens(without_random_remark(old).replace("<BLANKLINE>", "").strip())),
        list(tokens(new)),
    )
    if _has_fraction(shown) and not _has_fraction(said):
        return False
    if [token.kind for token in said] == [Kind.STRING] and len(new.split()) == 1:
        return True  # A string is printed without its quotes.
    old, new = (
        "".join("0" if _may_be_drawn(token) else token.text for token in some)
        for some in (said, shown)
    )
    depths = [
        max((run.count("[") for run in _OPENING.findall(text)), default=0) for text in (old, new)
    ]
    # Paddle once showed a scalar as a list of one.
    return (depths[0] == depths[1] or max(depths) == 1) and values_agree(old, new, settings)


def _has_fraction(some: list[Token]) -> bool:
    return any(token.kind in (Kind.FLOAT, Kind.COMPLEX) for token in some)


def _may_be_drawn(token: Token) -> bool:
    return bool(token.parts) or token.kind is Kind.STRING or token.text in ("True", "False")
