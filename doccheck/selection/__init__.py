"""Narrows a list of examples, and keeps count of what it leaves out."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from doccheck.config import Settings
from doccheck.config.values import parse_shard
from doccheck.errors import UsageError
from doccheck.model import Example


@dataclass
class Selection:
    """The examples to run, of those that were `found`.

    Attributes:
        left_out: How many each flag left out.
        digest: It identifies the examples that the shards of one job divide.
    """

    examples: list[Example]
    found: int
    left_out: dict[str, int] = field(default_factory=dict)
    digest: str = ""

    @property
    def is_mistaken(self) -> bool:
        """Whether there was no example, or `-k` matched none. Other flags may rightly keep none."""
        return self.left_out.get("-k", 0) == self.found

    def keep(self, flag: str, kept: Collection[Example]) -> None:
        self.left_out[flag] = len(self.examples) - len(kept)
        self.examples = list(filter(set(kept).__contains__, self.examples))


def select(
    examples: Sequence[Example],
    settings: Settings,
    *,
    keywords: str | None = None,
    since: str | None = None,
    failed: Collection[str] = (),
) -> Selection:
    """With ids in `failed`, only those are kept, unless none of them is among `examples`."""
    selection = Selection(list(examples), len(examples))
    if keywords:
        fits = _Keywords(keywords).fit
        fits("")  # A faulty expression is an error even without examples.
        selection.keep("-k", [found for found in examples if fits(f"{found.id} {found.path}")])
    if since:
        from doccheck.selection.since import affected

        kept, why_all = affected(since, selection.examples, settings)
        selection.keep(f"--since {since}{why_all and f' ({why_all})'}", kept)
    if again := [example for example in selection.examples if example.id in failed]:
        selection.keep("--last-failed", again)
    if settings.shard:
        number, count = parse_shard(settings.shard)
        ordered = sorted(selection.examples, key=lambda example: example.id)
        listing = "".join(f"{example.id} {example.source.digest}\n" for example in ordered)
        selection.digest = hashlib.sha256(listing.encode(errors="replace")).hexdigest()[:16]
        selection.keep(f"--shard {settings.shard}", ordered[number - 1 :: count])
    return selection


class _Keywords:
    """An expression of `-k`: parts of names joined by `and`, `or`, `not` and brackets."""

    def __init__(self, expression: str) -> None:
        self._words = re.findall(r"[()]|[^\s()]+", expression.lower())

    def fit(self, text: str) -> bool:
        """Whether a text fits, whatever its case. Raises UsageError if the expression is faulty."""
        self._text, self._unread = text.lower(), self._words[::-1]
        result = self._alternatives()
        if self._unread:
            raise UsageError(f"-k: expected 'and' or 'or' before '{self._unread[-1]}'")
        return result

    def _take(self, word: str) -> bool:
        return self._unread[-1:] == [word] and bool(self._unread.pop())

    def _alternatives(self) -> bool:
        result = self._conditions()
        while self._take("or"):
            result |= self._conditions()
        return result

    def _conditions(self) -> bool:
        result = self._condition()
        while self._take("and"):
            result &= self._condition()
        return result

    def _condition(self) -> bool:
        if self._take("not"):
            return not self._condition()
        if self._take("("):
            result = self._alternatives()
            if not self._take(")"):
                raise UsageError("-k: a bracket is never closed")
            return result
        if not self._unread or self._unread[-1] in ("and", "or", ")"):
            raise UsageError("-k: a name is missing from the expression")
        return self._unread.pop() in self._text
