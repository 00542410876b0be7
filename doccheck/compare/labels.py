"""Output of several ranks, in which a line that ends in `# Rank N` belongs to that rank."""

import re
from collections.abc import Sequence

from doccheck.compare.tokens import STRING, with_addresses_elided
from doccheck.syntax.scanner import bracket_balance

_LABEL = re.compile(r"(?<!\S)#[ \t]*rank[ \t]*([0-9]{1,9})[^\S\n]*$", re.IGNORECASE | re.MULTILINE)
_BLANK = "<BLANKLINE>"


def labels_in(want: str) -> set[int]:
    return set(map(int, _LABEL.findall(want))) if "#" in want else set()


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

    def brackets_pair_up(by_values: bool) -> bool:
        return not any(_depth(_share(want, labelled, by_values)) for labelled in ranks)

    # A value of several lines is often labelled only at its end, which its brackets give away.
    return _share(want, rank, by_values=not brackets_pair_up(False) and brackets_pair_up(True))


def _share(want: str, rank: int, by_values: bool) -> str:
    """With `by_values`, a label also covers the lines that open the brackets which it closes."""
    kept, owner, depth = [], None, 0
    for line in reversed(want.split("\n")):
        if label := _LABEL.search(line):
            line = line[: label.start()].rstrip() or _BLANK
        if label or depth >= 0:
            owner, depth = int(label[1]) if label else None, 0
        depth += _depth(line) if by_values else 0
        if owner in (None, rank):
            kept.append(line)
    return "\n".join(reversed(kept))


def _depth(text: str) -> int:
    """How many more brackets a text opens than it closes, outside its strings."""
    return bracket_balance(STRING.sub("", text))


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
