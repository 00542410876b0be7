"""What a rule is, and what it reports."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from doccheck.model import Fix, Span

if TYPE_CHECKING:
    from doccheck.lint.subject import Subject

# Samples stand behind a margin, so that doccheck does not take the faulty ones for its own examples.
_MARGIN = re.compile(r"^ *\| ?", re.MULTILINE)


class Finding(NamedTuple):
    """One fault, at a span of file offsets. `owner` is needed only outside docstrings."""

    span: Span
    message: str
    help: str = ""
    fix: Fix | None = None
    owner: str = ""


Check = Callable[["Subject"], Iterable[Finding]]


class Rule(NamedTuple):
    """A check with its documentation.

    Attributes:
        bad: A sample that it reports: the text of a docstring, or a whole file if it starts with `def`.
        good: The same sample, corrected.
        default: Whether it is on without being selected.
        fix: The kind of fix that it can offer.
        sample_settings: The lines of `[tool.doccheck]` that the samples need.
    """

    name: str
    check: Check
    bad: str
    good: str
    default: bool
    fix: Literal["safe", "unsafe"] | None
    sample_settings: str

    @property
    def summary(self) -> str:
        return (self.check.__doc__ or "").partition("\n")[0]

    @property
    def explanation(self) -> list[str]:
        """The paragraphs below the summary, each on one line."""
        return [" ".join(paragraph.split()) for paragraph in (self.check.__doc__ or "").split("\n\n")[1:]]


def rule(
    *, bad: str, good: str, default: bool = True, fix: Literal["safe", "unsafe"] | None = None, settings: str = ""
) -> Callable[[Check], Rule]:
    """Makes a rule of a function, whose name and docstring become the rule's name and explanation."""

    def make(check: Check) -> Rule:
        bad_text, good_text = (_MARGIN.sub("", sample.strip()) for sample in (bad, good))
        return Rule(check.__name__.replace("_", "-"), check, bad_text, good_text, default, fix, settings)

    return make
