"""Output of several ranks, in which a line that ends in `# Rank N` belongs to that rank."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from doccheck.compare.tokens import Kind, tokens, with_addresses_elided
from doccheck.syntax.scanner import bracket_balance

_LABEL = re.compile(r"(?<!\S)#[ \t]*rank[ \t]*([0-9]{1,9})\s*$", re.IGNORECASE)
_BLANK = "<BLANKLINE>"


class _Line(NamedTuple):
    text: str
    rank: int | None


def labels_in(want: str) -> set[int]:
    return {line.rank for line in _lines(want) if line.rank is not None} if "#" in want else set()


def share_of(want: str, rank: int) -> str:
    r"""What one rank is expected to show: its own lines, and those without a label.

    Example:
        >>> share_of("sum:\n0 # Rank 0\n10 # Rank 1", 1)
        'sum:\n10'
        >>> share_of("[[1],\n [2]] # Rank 0\n[[3],\n [4]] # Rank 1", 0)
        '[[1],\n [2]]'
    """
    if not (ranks := labels_in(want)):
        return want
    lines = _lines(want)
    # A value of several lines is often labelled only at its end, which its brackets give away.
    readings = (lines, _labelled_by_values(lines))
    lines = next((reading for reading in readings if _is_balanced(reading, ranks)), lines)
    return "\n".join(line.text for line in _share(lines, rank))


def joined(texts: Sequence[str]) -> str:
    r"""What the ranks showed, as one text. It has labels only if they differ.

    Example:
        >>> joined(["3\n", "3\n"]), joined(["0\n", "", "2\n"])
        ('3\n', '0 # Rank 0\n2 # Rank 2\n')
    """
    if len(set(map(with_addresses_elided, texts))) == 1:
        return texts[0]
    lines = []
    for rank, text in enumerate(texts):
        shown = text.rstrip().split("\n") if text.strip() else []
        lines += [f"{line.rstrip() or _BLANK} # Rank {rank}\n" for line in shown]
    return "".join(lines)


def _lines(want: str) -> list[_Line]:
    return [_line(text) for text in want.split("\n")]


def _line(text: str) -> _Line:
    if label := _LABEL.search(text):
        return _Line(text[: label.start()].rstrip() or _BLANK, int(label[1]))
    return _Line(text, None)


def _share(lines: Iterable[_Line], rank: int) -> list[_Line]:
    return [line for line in lines if line.rank in (None, rank)]


def _is_balanced(lines: Sequence[_Line], ranks: Iterable[int]) -> bool:
    return not any(sum(_depth(line.text) for line in _share(lines, rank)) for rank in ranks)


def _labelled_by_values(lines: Sequence[_Line]) -> list[_Line]:
    """Gives each label also to the lines above it that open the brackets which its line closes."""
    result: list[_Line] = []
    owner, depth = None, 0
    for line in reversed(lines):
        if line.rank is not None or depth >= 0:
            owner, depth = line.rank, 0
        depth += _depth(line.text)
        result.append(line._replace(rank=owner))
    return result[::-1]


def _depth(text: str) -> int:
    """How many more brackets a line opens than it closes, outside its strings."""
    plain = "".join(token.text for token in tokens(text) if token.kind is not Kind.STRING)
    return bracket_balance(plain)
