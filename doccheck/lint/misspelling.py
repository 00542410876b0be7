"""Tells a misspelt word from a different one."""

from collections.abc import Collection
from os.path import commonprefix


def is_within(slips: int, word: str, meant: str) -> bool:
    """Whether so many slips turn `word` into `meant`. One adds, drops, changes or swaps a letter.

    Example:
        >>> is_within(1, "Exmaples", "Examples"), is_within(1, "Samples", "Examples")
        (True, False)
    """
    same = len(commonprefix([word, meant]))  # noqa: RUF071
    word, meant = word[same:], meant[same:]
    if word == meant or not slips:
        return word == meant
    rests = [(word, meant[1:]), (word[1:], meant), (word[1:], meant[1:])]
    if word[:2] == meant[1::-1]:
        rests.append((word[2:], meant[2:]))
    return any(is_within(slips - 1, *rest) for rest in rests)


def misspelling_of(word: str, choices: Collection[str]) -> str | None:
    """The choice that `word` is but for its case and one slip, or two in a long word.

    Example:
        >>> words = "GUP", "TPU", "DITSTRIBUTE"
        >>> [misspelling_of(word, ["GPU", "DISTRIBUTED"]) for word in words]
        ['GPU', None, 'DISTRIBUTED']
    """
    for slips in range(3):
        if near := [choice for choice in choices if _is_near(slips, word.lower(), choice.lower())]:
            return min(near)
    return None


def _is_near(slips: int, word: str, choice: str) -> bool:
    if abs(len(word) - len(choice)) > slips:
        return False
    # A prefix that a family of names shares says nothing about which of them was meant.
    family = commonprefix([word, choice]).rfind("_") + 1  # noqa: RUF071
    word, choice = word[family:], choice[family:]
    if len(choice) <= 3 and len(word) <= 3 and sorted(word) != sorted(choice):
        return False  # With so few letters, one that differs makes another name.
    return slips <= (2 if len(choice) >= 9 else 1) and is_within(slips, word, choice)
