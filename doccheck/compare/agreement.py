"""Decides whether a comment gives the same values as real output.

People abridge what they copy into a comment: `[1., 2.]` stands for a whole `Tensor(...)`, and `2` for `2.0`. So this
is looser about form than matching an expected output is, and no looser about values.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doccheck.compare.floats import tolerances
from doccheck.compare.tokens import Kind, Token, precision_of, tokens, value_of
from doccheck.config import Settings

_WRAPPER = re.compile(
    r"\b(?:[Tt]ensor|array|matrix|(?:torch|paddle)\.Size|np\.[a-z]+\d*)(?=\()"
    r"|Parameter containing:|\bnp\.(?=True|False)|(?:(?<=True)|(?<=False))_\b"
)
_DESCRIPTION = re.compile(
    r"\b(?:shape|size)=[\[(][\d, -]*[\])]|\bplace=\w+(?:\([\w:]*\))?|\bgrad_fn=<\w+>"
    r"|\b(?:dtype|device|layout|stop_gradient|requires_grad)=[\w.:'\"<|]+"
)
_EMPTY = re.compile(r"\[\]|\(\)|\{\}")
_PUNCTUATION = frozenset(",(){}[")


class _Item(NamedTuple):
    """A word or number. `closed` counts the square brackets that close before it, which is what gives the shape."""

    token: Token
    closed: int


def values_agree(comment: str, output: str, settings: Settings) -> bool:
    """Whether both hold the same words and numbers, in the same shape.

    Example:
        >>> values_agree("[1, 0.33]", "Tensor(shape=[2], dtype=float32, [1.0, 0.33333334])", Settings())
        True
        >>> values_agree("[[1, 2]]", "[[1], [2]]", Settings()), values_agree("2", "2.4", Settings())
        (False, False)
    """
    if _WRAPPER.search(output):
        comment, output = _DESCRIPTION.sub("", comment), _DESCRIPTION.sub("", output)
    comment, output = _WRAPPER.sub("", comment), _WRAPPER.sub("", output)
    said, shown = list(_items(comment)), list(_items(output))
    if not said or not shown:
        return not said and not shown and all(_EMPTY.search(text) for text in (comment, output))
    if len(said) == len(shown) and _same(said, shown, settings):
        return True
    # One gap in the middle, as in [1, 2, ..., 9].
    gaps = [at for at, item in enumerate(said) if item.token.kind is Kind.ELLIPSIS]
    if len(gaps) != 1 or not 0 < gaps[0] < len(said) <= len(shown):
        return False
    head, tail = said[: gaps[0]], said[gaps[0] + 1 :]
    return _same(head, shown[: len(head)], settings) and _same(
        tail, shown[len(shown) - len(tail) :], settings
    )


def _items(text: str) -> Iterator[_Item]:
    closed = 0
    for token in tokens(text):
        if token.text == "]":
            closed += 1
        elif token.kind is Kind.STRING:
            for word in token.text.lstrip("bru")[1:-1].split() or [""]:
                yield _Item(Token(Kind.WORD, word), closed)
                closed = 0
        elif token.kind is not Kind.SPACE and token.text not in _PUNCTUATION:
            yield _Item(token, closed)
            closed = 0


def _same(said: Sequence[_Item], shown: Sequence[_Item], settings: Settings) -> bool:
    return all(
        (at == 0 or one.closed == other.closed) and _agrees(one.token, other.token, settings)
        for at, (one, other) in enumerate(zip(said, shown, strict=True))
    )


def _agrees(said: Token, shown: Token, settings: Settings) -> bool:
    if not (said.parts and shown.parts):
        return said.text == shown.text
    if said.kind is shown.kind is Kind.INTEGER:
        return said.parts[0].lstrip("+") == shown.parts[0].lstrip("+")
    return all(_is_close(*pair, settings) for pair in zip(said.parts, shown.parts, strict=True))


def _is_close(written: str, real: str, settings: Settings) -> bool:
    said, shown = value_of(written), value_of(real)
    if not (math.isfinite(said) and math.isfinite(shown)):
        return str(said) == str(shown)
    decimals, unit = precision_of(written)
    # Two decimals or more may be rounded, and four or more cut off. With fewer, 0.5 would stand for 0.54.
    units = 1.0 if decimals >= 4 else 0.5 if decimals >= 2 and said else 0.0
    rtol, atol = tolerances(settings)
    return abs(said - shown) <= max(units * unit, atol + rtol * abs(shown))
