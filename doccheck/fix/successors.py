"""Follows examples and their verdicts through a rewrite of their file."""

from __future__ import annotations

from dataclasses import replace

from doccheck.model import Example, Outcome, ParsedFile


class Successors:
    """What each example of `before` has become in `after`, which has as many."""

    def __init__(self, before: ParsedFile, after: ParsedFile) -> None:
        # The key is the identity of the steps, because an example whose id is taken is run as a copy under a new one.
        self._by_steps = {
            id(old.steps): new for old, new in zip(before.examples, after.examples, strict=True)
        }

    def of(self, example: Example) -> Example:
        return replace(self._by_steps.get(id(example.steps), example), id=example.id)


def moved(outcome: Outcome, example: Example) -> Outcome:
    """The same verdict, at the lines to which changes above the example have moved it."""
    shift, own = (
        example.line - outcome.example.line,
        range(outcome.example.line, outcome.example.end_line + 1),
    )
    failures = [
        replace(one, line=one.line + shift) if one.line in own else one for one in outcome.failures
    ]
    result = replace(
        outcome, example=example, unrun_lines=tuple(line + shift for line in outcome.unrun_lines)
    )
    return result.with_failures(failures) if failures else result
