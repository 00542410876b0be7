"""Expected against actual output, with the numbers and words that differ marked."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

_TOKEN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|\s+|.")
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
    wanted = want.replace("<BLANKLINE>", "").splitlines()
    found = got.rstrip("\n").splitlines()
    for number, group in enumerate(difflib.SequenceMatcher(None, wanted, found).get_grouped_opcodes(_CONTEXT)):
        if number:
            yield DiffLine(" ", [("...", False)])
        for kind, start, end, other_start, other_end in group:
            if kind == "equal":
                yield from (DiffLine(" ", [(line, False)]) for line in wanted[start:end])
                continue
            pairs = list(zip_longest(wanted[start:end], found[other_start:other_end]))
            yield from (DiffLine("-", _marked(old, new)) for old, new in pairs if old is not None)
            yield from (DiffLine("+", _marked(new, old)) for old, new in pairs if new is not None)


def _key(token: str) -> str:
    # 0.50 and 0.5 are not what made the example fail, but 1 and 1.0 may be.
    return f"{float(token):.5g}." if re.fullmatch(r"[-+]?(\d+\.\d*|\.\d+)([eE][-+]?\d+)?", token) else token


def _marked(line: str, other: str | None) -> list[tuple[str, bool]]:
    tokens, others = _TOKEN.findall(line), _TOKEN.findall(other or "")
    if not others or len(tokens) + len(others) > _MOST_TOKENS:
        return [(line, False)]
    solid = [at for at, token in enumerate(tokens) if not token.isspace()]
    keys, other_keys = [_key(tokens[at]) for at in solid], [_key(token) for token in others if not token.isspace()]
    if len(keys) == len(other_keys):
        same = {at for at, key, other_key in zip(solid, keys, other_keys, strict=True) if key == other_key}
    else:
        blocks = difflib.SequenceMatcher(None, keys, other_keys, autojunk=False).get_matching_blocks()
        same = {at for start, _, size in blocks for at in solid[start : start + size]}
    return [(token, at not in same and not token.isspace()) for at, token in enumerate(tokens)]
