"""Narrows a list of examples, and keeps count of what it leaves out."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from doccheck.errors import UsageError
from doccheck.model import Example
from doccheck.settings import Settings
from doccheck.settings.values import parse_shard

_WORD = re.compile(r"[()]|[^\s()]+")


@dataclass
class Selection:
    """`left_out` counts by flag, and `digest` identifies the examples that the shards of one job divide."""

    examples: list[Example]
    found: int
    left_out: dict[str, int] = field(default_factory=dict)
    digest: str = ""

    def keep(self, flag: str, kept: list[Example]) -> None:
        self.left_out[flag] = len(self.examples) - len(kept)
        self.examples = kept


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
        words = _WORD.findall(keywords.lower())
        _KeywordMatch(words, "").whole()
        selection.keep("-k", [e for e in examples if _KeywordMatch(words, f"{e.id} {e.path}".lower()).whole()])
    if since:
        from doccheck.api.changes import affected_files

        affected = affected_files(since, {example.path for example in examples}, settings)
        selection.keep(f"--since {since}", [example for example in selection.examples if example.path in affected])
    if again := [example for example in selection.examples if example.id in failed]:
        selection.keep("--last-failed", again)
    if settings.shard:
        number, count = parse_shard(settings.shard)
        ordered = sorted(selection.examples, key=lambda example: example.id)
        listing = "".join(f"{example.id} {example.source.digest}\n" for example in ordered)
        selection.digest = hashlib.sha256(listing.encode(errors="replace")).hexdigest()[:16]
        share = set(ordered[number - 1 :: count])
        selection.keep(f"--shard {settings.shard}", [example for example in selection.examples if example in share])
    return selection


class _KeywordMatch:
    """Evaluates parts of names joined by `and`, `or`, `not` and brackets, as pytest's -k does."""

    def __init__(self, words: list[str], text: str) -> None:
        self._words, self._text, self._at = words, text, 0

    def whole(self) -> bool:
        result = self._any()
        if self._at < len(self._words):
            raise UsageError(f"-k: expected 'and' or 'or' before '{self._words[self._at]}'")
        return result

    def _take(self, word: str) -> bool:
        found = self._words[self._at : self._at + 1] == [word]
        self._at += found
        return found

    def _any(self) -> bool:
        result = self._all()
        while self._take("or"):
            result |= self._all()
        return result

    def _all(self) -> bool:
        result = self._one()
        while self._take("and"):
            result &= self._one()
        return result

    def _one(self) -> bool:
        if self._take("not"):
            return not self._one()
        if self._take("("):
            result = self._any()
            if not self._take(")"):
                raise UsageError("-k: a bracket is never closed")
            return result
        if self._at == len(self._words) or self._words[self._at] in ("and", "or", ")"):
            raise UsageError("-k: a name is missing from the expression")
        self._at += 1
        return self._words[self._at - 1] in self._text
