"""Tells a misspelt word from a different one."""

from __future__ import annotations

from collections.abc import Iterable


def slips(word: str, meant: str) -> int:
    """How many letters must be added, dropped, changed or swapped to turn `word` into `meant`.

    Example:
        >>> slips("Exmaples", "Examples"), slips("Samples", "Examples")
        (1, 2)
    """
    before: list[int] = []
    above = list(range(len(meant) + 1))
    for i, letter in enumerate(word, 1):
        row = [i]
        for j, other in enumerate(meant, 1):
            cost = min(above[j] + 1, row[-1] + 1, above[j - 1] + (letter != other))
            swapped = i > 1 and j > 1 and letter == meant[j - 2] and word[i - 2] == other
            row.append(min(cost, before[j - 2] + 1) if swapped else cost)
        before, above = above, row
    return above[-1]


def misspelling_of(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is but for its case and one slip, or two in a long word.

    Example:
        >>> words = "GUP", "TPU", "DITSTRIBUTE"
        >>> [misspelling_of(word, ["GPU", "DISTRIBUTED"]) for word in words]
        ['GPU', None, 'DISTRIBUTED']
    """
    counts = ((_slips_within_reach(word, choice), choice) for choice in choices)
    near = [(count, choice) for count, choice in counts if count is not None]
    return min(near)[1] if near else None


def _slips_within_reach(word: str, choice: str) -> int | None:
    word, choice = word.lower(), choice.lower()
    if abs(len(word) - len(choice)) > 2:
        return None
    # A prefix that a family of names shares says nothing about which of them was meant.
    while "_" in word and word.partition("_")[:2] == choice.partition("_")[:2]:
        word, choice = word.partition("_")[2], choice.partition("_")[2]
    if len(choice) <= 3 and len(word) <= 3 and sorted(word) != sorted(choice):
        return None  # With so few letters, one that differs makes another name.
    count = slips(word, choice)
    return count if count <= (2 if len(choice) >= 9 else 1) else None
