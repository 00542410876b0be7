"""Tells a promptless block that could run from a fragment, which only shows how something is used."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from doccheck.collect.legacy import PlainBlock
from doccheck.lint.namespace import ALWAYS_DEFINED, NameFinder
from doccheck.model import ParsedDocstring
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.snippets import parse_snippet


def without_fragments(
    plains: Sequence[PlainBlock], parsed: ParsedDocstring, given: set[str], finder: NameFinder
) -> list[PlainBlock]:
    """Leaves out the blocks that would end in a `NameError`. `given` are the names that an example starts with.

    A name counts as defined only if the source shows it, so a block in doubt is a fragment.
    """
    starts = sorted(block.header for block in parsed.blocks if block.starts_example)
    steps = (
        step
        for example in parsed.examples
        if not example.skip
        for step in example.steps
        if step.skip is None
    )
    parts: list[tuple[int, str, PlainBlock | None]] = [
        (step.code[0].row, step.source, None) for step in steps
    ]
    parts += [
        (plain.rows.start, "\n".join(plain.code), plain) for plain in plains if not plain.problem
    ]
    fragments = []
    # The parts of one example share their names, but a fragment does not run and so defines none.
    defined: defaultdict[int, set[str]] = defaultdict(lambda: {*ALWAYS_DEFINED, *given})
    for row, code, plain in sorted(parts, key=lambda part: part[0]):
        names, snippet = defined[bisect_right(starts, row)], parse_snippet(code)
        stars = (
            node
            for node in snippet.body
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
        )
        starred = {name for node in stars for name in finder.exports(node)}
        suspects = snippet.reads - names - starred
        if plain and suspects and suspects & _not_bound_in_time(code):
            fragments.append(plain)
        else:
            names |= snippet.binds | starred
    return [plain for plain in plains if plain not in fragments]


def _not_bound_in_time(code: str) -> set[str]:
    """The names that some code reads before it has bound them, by pyflakes."""
    from pyflakes import checker, messages

    try:
        found = checker.Checker(parse_python(f"{code}\n"), withDoctest=False).messages
    except (RecursionError, SyntaxError):
        return set()
    return {
        one.message_args[0]
        for one in found
        if isinstance(one, messages.UndefinedName | messages.ImportStarUsage)
    }
