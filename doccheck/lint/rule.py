"""What a rule is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from doccheck.model import Finding

if TYPE_CHECKING:
    from doccheck.lint.file import CheckedFile

# Samples stand behind a margin, so that doccheck does not take the faulty ones for its own examples.
_MARGIN = re.compile(r"^ *\| ?", re.MULTILINE)
Check = Callable[["CheckedFile"], Iterable[Finding]]


class Rule(NamedTuple):
    """A check with its documentation.

    Attributes:
        text: A summary line and further paragraphs.
        bad: A sample that it reports: the text of a docstring, or a whole file if it starts with `def`.
        good: The same sample, corrected.
        default: Whether it is on without being selected.
        fix: The kind of fix that it can offer.
        formats: Whether `doccheck format` applies its safe fixes.
        sample_settings: The lines of `[tool.doccheck]` that the samples need.
        needs_run: Whether only a run reports it. Lint then knows it just for settings and suppressions.
        uses_ruff: Whether it calls ruff, which may not be installed. Then `ALL` does not select it,
            and since ruff has settings of its own, lint caches nothing while it is on.
    """

    name: str
    check: Check
    text: str
    bad: str
    good: str
    default: bool
    fix: Literal["safe", "unsafe"] | None
    formats: bool
    sample_settings: str
    needs_run: bool = False
    uses_ruff: bool = False

    @property
    def summary(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def explanation(self) -> list[str]:
        """The paragraphs below the summary, each on one line."""
        return [" ".join(paragraph.split()) for paragraph in self.text.split("\n\n")[1:]]


def rule(
    *,
    bad: str,
    good: str,
    default: bool = True,
    fix: Literal["safe", "unsafe"] | None = None,
    formats: bool = False,
    settings: str = "",
    needs_run: bool = False,
    uses_ruff: bool = False,
) -> Callable[[Check], Rule]:
    """Makes a rule of a function, whose name and docstring become the rule's name and explanation."""

    def make(check: Check) -> Rule:
        bad_text, good_text = (_MARGIN.sub("", sample.strip()) for sample in (bad, good))
        name = check.__name__.replace("_", "-")
        return Rule(
            name,
            check,
            check.__doc__ or "",
            bad_text,
            good_text,
            default,
            fix,
            formats,
            settings,
            needs_run,
            uses_ruff,
        )

    return make
