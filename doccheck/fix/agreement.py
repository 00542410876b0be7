"""Decides whether a comment gives the same values as real output.

People abridge what they copy into a comment: `[1., 2.]` stands for a whole array's repr, and `2`
for `2.0`. So this is looser about form than the usual comparison, but not about values.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, tokens
from doccheck.compare.values import FloatRule
from doccheck.config import Settings
from doccheck.fix.comments import without_random_remark
from doccheck.frameworks import REPRS, any_of

_NAMES = any_of(re.escape(name) for reprs in REPRS for name in (*reprs.arrays, *reprs.shapes))
_HEADINGS = any_of(re.escape(line) for reprs in REPRS for line in reprs.headings)
_FIELDS = any_of(field for reprs in REPRS for field in reprs.fields)
_WRAPPER = re.compile(
    rf"\b(?:{_NAMES}|np\.[a-z]+\d*)(?=\()|{_HEADINGS}"
    r"|\bnp\.(?=True|False)|(?:(?<=True)|(?<=False))_\b"
)
_DESCRIPTION = re.compile(rf"\b(?:{_FIELDS})=(?:[\[(][\d, -]*[\])]|[\w.:'\"<>|]+(?:\([\w:]*\))?)")
_EMPTY = re.compile(r"\[\]|\(\)|\{\}")
_TRUTHS = ("True", "False")
_PUNCTUATION = frozenset(",(){}[")


class _Item(NamedTuple):
    """A word or number. `closed` counts the `]` before it, which give the shape."""

    token: Token
    closed: int


def values_agree(comment: str, output: str, settings: Settings) -> bool:
    """Whether both hold the same words and numbers, in the same shape.

    Example:
        >>> values_agree("[1, 0.33]", "array([1.0, 0.33333334], dtype=float32)", Settings())
        True
        >>> values_agree("[[1, 2]]", "[[1], [2]]", Settings())
        False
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


def same_shape(old: str, new: str, settings: Settings) -> bool:
    """Whether `old` could be another draw of `new`: it has the same words and the same nesting.

    Example:
        >>> [same_shape(old, "[0.5 0.25]", Settings()) for old in ("[0.1, 0.9]", "[0.1]", "[3, 4]")]
        [True, False, False]
    """
    said = [*tokens(without_random_remark(old).replace("<BLANKLINE>", "").strip())]
    shown = [*tokens(new)]
    if _has_fraction(shown) and not _has_fraction(said):
        return False
    if [token.kind for token in said] == [Kind.STRING] and len(new.split()) == 1:
        return True  # A string is printed without its quotes.
    depths = {_depth(old), _depth(new)}
    # A framework may once have shown a scalar as a list of one.
    is_nested_alike = len(depths) == 1 or max(depths) == 1
    return is_nested_alike and values_agree(_blanked(said), _blanked(shown), settings)


def _has_fraction(text: Sequence[Token]) -> bool:
    return any(token.kind in (Kind.FLOAT, Kind.COMPLEX) for token in text)


def _depth(text: str) -> int:
    return max((run.count("[") for run in re.findall(r"\[[\[\s]*", text)), default=0)


def _blanked(text: Sequence[Token]) -> str:
    """The text with 0 for each number, string and truth value."""
    return "".join(
        "0" if token.parts or token.kind is Kind.STRING or token.text in _TRUTHS else token.text
        for token in text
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
        (at == 0 or written.closed == real.closed) and _agrees(written.token, real.token, settings)
        for at, (written, real) in enumerate(zip(said, shown, strict=True))
    )


def _agrees(said: Token, shown: Token, settings: Settings) -> bool:
    if not (said.parts and shown.parts):
        return said.text == shown.text
    if said.kind is shown.kind is Kind.INTEGER:
        return said.parts[0].lstrip("+") == shown.parts[0].lstrip("+")
    if FloatRule(settings).allows(shown, said):
        return True
    # In a comment two decimals are enough to count as rounded, though not as cut off.
    return FloatRule(replace(settings, strict=True), decimals=2).allows(shown, said)
