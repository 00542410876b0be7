"""Expected against actual output, with the numbers and words that differ marked."""

import difflib
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from doccheck.compare.matching import visible_text
from doccheck.compare.tokens import Kind, Token, tokens, value_of

_CONTEXT = 3
_MOST_TOKENS = 1000


class DiffLine(NamedTuple):
    """`sign` is "-" for expected, "+" for actual and " " for both. A piece may be marked."""

    sign: str
    pieces: list[tuple[str, bool]]

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


def diff_lines(want: str, got: str) -> Iterator[DiffLine]:
    """The lines to show.

    Example:
        >>> [(line.sign, line.pieces[1]) for line in diff_lines("[1]", "[3]")]
        [('-', ('1', True)), ('+', ('3', True))]
    """
    wanted = visible_text(want.replace("<BLANKLINE>", "")).splitlines()
    found = visible_text(got).splitlines()
    groups = difflib.SequenceMatcher(None, wanted, found).get_grouped_opcodes(_CONTEXT)
    for number, group in enumerate(groups):
        if number:
            yield DiffLine(" ", [("...", False)])
        for kind, start, end, other_start, other_end in group:
            if kind == "equal":
                yield from (DiffLine(" ", [(line, False)]) for line in wanted[start:end])
                continue
            pairs = list(zip_longest(wanted[start:end], found[other_start:other_end]))
            yield from (DiffLine("-", _marked(old, new)) for old, new in pairs if old is not None)
            yield from (DiffLine("+", _marked(new, old)) for old, new in pairs if new is not None)


def _keys(found: list[Token]) -> dict[int, str]:
    """What is compared of each token, by its position. 0.50 is 0.5, but 1 is not 1.0."""
    return {
        at: f"{value_of(token.parts[0]):.5g}." if token.kind is Kind.FLOAT else token.text
        for at, token in enumerate(found)
        if token.kind is not Kind.SPACE
    }


def _marked(line: str, other: str | None) -> list[tuple[str, bool]]:
    own, others = (list(tokens(text, split_strings=True)) for text in (line, other or ""))
    if not others or len(own) + len(others) > _MOST_TOKENS:
        return [(line, False)]
    keys, other_keys = _keys(own), list(_keys(others).values())
    if len(keys) == len(other_keys):
        marked = {at for at, key in zip(keys, other_keys, strict=True) if keys[at] != key}
    else:
        marked, positions = set(keys), list(keys)
        matcher = difflib.SequenceMatcher(None, list(keys.values()), other_keys, autojunk=False)
        for start, _, size in matcher.get_matching_blocks():
            marked.difference_update(positions[start : start + size])
    return [(token.text, at in marked) for at, token in enumerate(own)]
