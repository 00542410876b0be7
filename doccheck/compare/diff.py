"""Expected against actual output, with the numbers and words that differ marked."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from doccheck.compare.matching import visible_text
from doccheck.compare.tokens import Kind, Token, tokens, value_of

_CONTEXT = 3
_MOST_TOKENS = 1000


class DiffLine(NamedTuple):
    """`sign` is "-" for expected, "+" for actual and " " for both. Each piece says whether it is marked."""

    sign: str
    pieces: list[tuple[str, bool]]

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


def diff_lines(want: str, got: str) -> Iterator[DiffLine]:
    """The lines to show.

    Example:
        >>> [(line.sign, text) for line in diff_lines("[1, 2]", "[1, 3]") for text, marked in line.pieces if marked]
        [('-', '2'), ('+', '3')]
    """
    wanted, found = (
        visible_text(want.replace("<BLANKLINE>", "")).splitlines(),
        visible_text(got).splitlines(),
    )
    for number, group in enumerate(
        difflib.SequenceMatcher(None, wanted, found).get_grouped_opcodes(_CONTEXT)
    ):
        if number:
            yield DiffLine(" ", [("...", False)])
        for kind, start, end, other_start, other_end in group:
            if kind == "equal":
                yield from (DiffLine(" ", [(line, False)]) for line in wanted[start:end])
                continue
            pairs = list(zip_longest(wanted[start:end], found[other_start:other_end]))
            yield from (DiffLine("-", _marked(old, new)) for old, new in pairs if old is not None)
            yield from (DiffLine("+", _marked(new, old)) for old, new in pairs if new is not None)


def _key(token: Token) -> str:
    # 0.50 and 0.5 are not what made the example fail, but 1 and 1.0 may be.
    return f"{value_of(token.parts[0]):.5g}." if token.kind is Kind.FLOAT else token.text


def _marked(line: str, other: str | None) -> list[tuple[str, bool]]:
    own, others = (list(tokens(text, split_strings=True)) for text in (line, other or ""))
    if not others or len(own) + len(others) > _MOST_TOKENS:
        return [(line, False)]
    solid = [at for at, token in enumerate(own) if token.kind is not Kind.SPACE]
    keys, other_keys = (
        [_key(own[at]) for at in solid],
        [_key(one) for one in others if one.kind is not Kind.SPACE],
    )
    if len(keys) == len(other_keys):
        same = {
            at
            for at, key, other_key in zip(solid, keys, other_keys, strict=True)
            if key == other_key
        }
    else:
        blocks = difflib.SequenceMatcher(
            None, keys, other_keys, autojunk=False
        ).get_matching_blocks()
        same = {at for start, _, size in blocks for at in solid[start : start + size]}
    return [
        (token.text, at not in same and token.kind is not Kind.SPACE)
        for at, token in enumerate(own)
    ]
