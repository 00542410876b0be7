"""Brings the examples of a file into the canonical style, in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doccheck.collect.legacy import plain_blocks
from doccheck.model import ParsedDocstring, ParsedFile
from doccheck.rewrite.changes import Change, apply_changes
from doccheck.rewrite.layout import layout_changes
from doccheck.rewrite.prompts import convert_block, correct_step
from doccheck.rewrite.spelling import spelling_changes
from doccheck.rewrite.verify import Keep
from doccheck.settings import Settings

# Changes that overlap take a pass each: section, directive, blank line, indentation, prompts, comments.
_MAX_PASSES = 12


class Formatted(NamedTuple):
    """The result of formatting a file.

    Attributes:
        parsed: The formatted file.
        made: The changes that the original asked for and got. Those that only follow from them are not listed.
        left: What is still not in order in `parsed`.
    """

    parsed: ParsedFile
    made: list[Change]
    left: list[Change]


def format_changes(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> list[Change]:
    """What is not canonical in a file that was collected with `MARKUP`. The fixes may overlap, and are unchecked.

    `only` holds the example ids or dotted names to keep to; empty means the whole file.
    """
    named = (one for one in parsed.docstrings if not only or _is_named(parsed.module.name, one.docstring.name, only))
    return [change for docstring in named for change in _changes(docstring, settings)]


def format_parsed(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> Formatted:
    """Applies changes until there are none left that can be made safely."""
    changes = original = format_changes(parsed, settings, only)
    current, refused = parsed, list[Change]()
    for _ in range(_MAX_PASSES):
        current, applied, refused = apply_changes(current, changes, settings, Keep.OUTPUT)
        if not applied:
            break
        changes = format_changes(current, settings, only)
    else:
        unsettled = [change.refused("formatting does not settle") for change in original if change.fix]
        return Formatted(parsed, [], unsettled)
    left = sorted([*(change for change in changes if not change.fix), *refused], key=lambda change: change.offset)
    texts = {old.docstring: new.docstring.text for old, new in zip(parsed.docstrings, current.docstrings, strict=True)}
    made = [change for change in original if change.fix and texts[change.docstring] != change.docstring.text]
    return Formatted(current, sorted(made, key=lambda change: change.offset), left)


def _is_named(module: str, owner: str, names: Sequence[str]) -> bool:
    prefixes = tuple(f"{name.rpartition(':')[0] or name}." for name in names)
    return f"{module}.{owner}.".startswith(prefixes) or f"{owner}.".startswith(prefixes)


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
            yield from spelling_changes(docstring, example, settings)
