"""Finds the placeholders of a docstring that a decorator or another module fills in."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from doccheck.model import Docstring, Span, Step
from doccheck.syntax.snippets import parse_snippet


class _Style(NamedTuple):
    """How one kind of template is written.

    Attributes:
        field: Matches a placeholder.
        escape: What stands for a single character once the template is filled in.
        is_distinct: Whether no slip of the hand would give such a placeholder.
    """

    field: re.Pattern[str]
    escape: str = ""
    is_distinct: bool = False


_STYLES = (
    _Style(re.compile(r"%\(\w+\)[-#0+]?\d*(?:\.\d+)?[sdrfgi]"), "%%", is_distinct=True),
    _Style(re.compile(r"(?<![\w)\]%])%(?:\.\d+)?[sdrf]\b"), "%%"),
    _Style(re.compile(r"\$\{\w+\}"), "$$", is_distinct=True),
    _Style(re.compile(r"\$[A-Za-z_]\w*"), "$$"),
    _Style(re.compile(r"\{\{ *[A-Za-z_][\w.]* *\}\}")),
    _Style(re.compile(r"\{(?:\w[\w.]*(?:![rs])?)?\}")),
    _Style(re.compile(r"@[A-Z_]+@"), is_distinct=True),
)
_LEADS = frozenset("%${@")
_ANY_FIELD = re.compile("|".join(style.field.pattern for style in _STYLES))
_STRING_OR_COMMENT = re.compile(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|#.*""")


def unfilled_placeholders(docstring: Docstring, steps: Iterable[Step]) -> tuple[Span, ...]:
    """The indexes of all placeholders, if one of them is what keeps a statement from being Python.

    The file does not show that such a docstring is a template, so only its broken code can tell.
    """
    if not docstring.literals or docstring.holes:
        return ()
    # Looking for single characters first is much faster than the pattern.
    sources = [source for step in steps if not _LEADS.isdisjoint(source := step.source)]
    if not sources:
        return ()
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore"
        )  # Compiling can draw warnings, which are not doccheck's to show.
        styles = {style for source in sources for style in _styles_that_break(source)}
    patterns = {
        pattern
        for style in styles
        for pattern in (style.field.pattern, re.escape(style.escape))
        if pattern
    }
    return tuple(
        sorted(
            Span(*found.span()) for one in patterns for found in re.finditer(one, docstring.text)
        )
    )


def _styles_that_break(code: str) -> Iterator[_Style]:
    if not _ANY_FIELD.search(code) or not parse_snippet(code).error:
        return
    bare = _STRING_OR_COMMENT.sub("''", code)
    for style in (style for style in _STYLES if style.field.search(bare)):
        if style.is_distinct or not parse_snippet(style.field.sub("name", code)).error:
            yield style
