"""Finds the closing tags that end an example inside an HTML element."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

_TAG = re.compile(r"<(/?)([A-Za-z][\w.-]*)(?:\s[^<>]*)?(?<!/)>")
_CLOSER = re.compile(r"</([A-Za-z][\w.-]*)>\s*")


class Tags:
    """Knows which elements are open at each row of a page."""

    def __init__(self, rows: Sequence[str]) -> None:
        self._rows = rows

    def closers_at_end(self, text: str, row: int, first: int) -> int:
        """How many characters at the end of `text`, which is `row`, close elements that were opened above `first`.

        Tags that the example opened itself are part of its output, and so are their closers.
        """
        start = cut = len(text)
        while (at := text.rfind("</", 0, start)) >= 0 and (
            closer := _CLOSER.fullmatch(text, at, start)
        ):
            around = self._depth_above(closer[1], first)
            if not 0 < around > self._depth_above(closer[1], row + 1):
                break
            start = at
        return cut - start

    def _depth_above(self, name: str, row: int) -> int:
        depths = self._depths[name.lower()]
        return depths[bisect_left(depths, (row,)) - 1][1]

    @cached_property
    def _depths(self) -> dict[str, list[tuple[int, int]]]:
        """For each element, the row of each of its tags and how many are open behind that."""
        depths: defaultdict[str, list[tuple[int, int]]] = defaultdict(lambda: [(-1, 0)])
        for row, text in enumerate(self._rows):
            for closes, name in _TAG.findall(text):
                known = depths[name.lower()]
                known.append((row, max(known[-1][1] + (-1 if closes else 1), 0)))
        return depths
