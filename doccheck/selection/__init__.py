"""Narrows a list of examples, and keeps count of what it leaves out."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from doccheck.config import Settings
from doccheck.config.values import parse_shard
from doccheck.model import Example
from doccheck.selection.keywords import keyword_test


@dataclass
class Selection:
    """`left_out` counts by flag, and `digest` identifies the examples that the shards of one job divide."""

    examples: list[Example]
    found: int
    left_out: dict[str, int] = field(default_factory=dict)
    digest: str = ""

    @property
    def is_mistaken(self) -> bool:
        """Whether there was no example, or `-k` matched none. A shard or `--since` may rightly come to nothing."""
        return self.left_out.get("-k", 0) == self.found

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
        fits = keyword_test(keywords)
        selection.keep(
            "-k", [example for example in examples if fits(f"{example.id} {example.path}")]
        )
    if since:
        from doccheck.selection.since import affected

        kept, why_all = affected(since, selection.examples, settings)
        selection.keep(f"--since {since}{why_all and f' ({why_all})'}", list(kept))
    if again := [example for example in selection.examples if example.id in failed]:
        selection.keep("--last-failed", again)
    if settings.shard:
        number, count = parse_shard(settings.shard)
        ordered = sorted(selection.examples, key=lambda example: example.id)
        listing = "".join(f"{example.id} {example.source.digest}\n" for example in ordered)
        selection.digest = hashlib.sha256(listing.encode(errors="replace")).hexdigest()[:16]
        share = set(ordered[number - 1 :: count])
        selection.keep(
            f"--shard {settings.shard}",
            [example for example in selection.examples if example in share],
        )
    return selection
