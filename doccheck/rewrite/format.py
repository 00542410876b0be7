"""Brings the examples of a file into the canonical style, in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from doccheck.collect.discover import is_named
from doccheck.collect.legacy import plain_blocks
from doccheck.model import ParsedDocstring, ParsedFile
from doccheck.rewrite.changes import Change
from doccheck.rewrite.draft import Draft
from doccheck.rewrite.layout import layout_changes
from doccheck.rewrite.prompts import convert_block, correct_step
from doccheck.rewrite.spelling import spelling_changes
from doccheck.rewrite.verify import Keep
from doccheck.settings import Settings

# Changes that overlap take a pass each: section, directive, blank line, indentation, prompts, comments.
_MAX_PASSES = 12


def format_changes(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> list[Change]:
    """What is not canonical in a file that was collected with `MARKUP`. The fixes may overlap, and are unchecked.

    `only` holds the example ids or dotted names to keep to; empty means the whole file.
    """
    named = (one for one in parsed.docstrings if not only or is_named(parsed.module.name, one.docstring.name, only))
    return [change for docstring in named for change in _changes(docstring, settings)]


def format_draft(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> Draft:
    """Applies changes until there are none left that can be made safely."""
    draft = Draft.of(parsed)
    for _ in range(_MAX_PASSES):
        changes = format_changes(draft.parsed, settings, only)
        following, refused = draft.apply(changes, settings, Keep.OUTPUT)
        if following is draft:
            return draft.leaving([*(change for change in changes if not change.fix), *refused])
        draft = following
    changes = format_changes(parsed, settings, only)
    return Draft.of(parsed).leaving(one.refused("formatting does not settle") if one.fix else one for one in changes)


def _changes(parsed: ParsedDocstring, settings: Settings) -> Iterator[Change]:
    docstring = parsed.docstring
    if not docstring.is_documentation:
        return
    plains = plain_blocks(parsed, settings)
    # Layout comes first, so that it wins where it overlaps with prompts.
    yield from layout_changes(parsed, plains)
    yield from (convert_block(docstring, plain) for plain in plains)
    for example in parsed.examples:
        # An example that is set aside may be no Python at all, or show a mistake on purpose.
        if example.skip is None:
            yield from filter(None, (correct_step(docstring, step) for step in example.steps))
            yield from spelling_changes(parsed, example, settings)
