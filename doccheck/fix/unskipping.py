"""Reports stale SKIPs, and takes them out of their files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from doccheck.collect.directives import PREFIX
from doccheck.config import Settings
from doccheck.fix.auditing import Skips, without
from doccheck.fix.causes import brief, obstacle_of
from doccheck.fix.draft import Draft
from doccheck.fix.observation import Run
from doccheck.fix.outputs import Updated
from doccheck.fix.successors import Successors, moved
from doccheck.fix.verify import Guarantee
from doccheck.fix.write import save
from doccheck.formats.edits import delete_rows, replace_text
from doccheck.model import (
    CannotEditError,
    CodeLine,
    Directive,
    Docstring,
    Edit,
    Example,
    Finding,
    Outcome,
    Status,
)
from doccheck.model.dialect import SKIPS

STALE_SKIP = "stale-skip"
_MESSAGE = "the example passes without this SKIP"
_HELP = f"`doccheck run --audit-skips --update` removes it; `# doccheck: ignore[{STALE_SKIP}]` behind it keeps it"


def findings_of(example: Example, skips: Skips) -> list[Finding]:
    docstring = example.docstring
    assert docstring
    spans = sorted(docstring.span(*skip.span) for skip in skips)
    return [Finding(span, _MESSAGE, _HELP, rule=STALE_SKIP, owner=docstring.name) for span in spans]


def remove_skips(
    drafts: Sequence[Draft],
    stale: Mapping[Example, Skips],
    outcomes: Sequence[Outcome],
    run: Run,
    settings: Settings,
    *,
    write: bool,
) -> Updated:
    """Removes the SKIPs of each example whose new text passes too. `outcomes` are the verdicts with the SKIPs."""
    files = {draft.original.path: _File(draft, settings) for draft in drafts}
    for example, skips in stale.items():
        if file := files.get(example.path):
            file.add(example, skips)
    rewritten = {new: old for file in files.values() for old, new in file.apply().items()}
    latest = {outcome.example: outcome for outcome in outcomes}
    for outcome in run(list(rewritten)) if rewritten else ():
        old = rewritten[outcome.example]
        if outcome.status is not Status.PASSED:
            files[old.path].refuse(old, f"without the comment it does not: {brief(outcome.reason)}")
        elif _to_run(outcome.example) != _to_run(without(old, stale[old])):
            files[old.path].refuse(
                old, "removing the comment would change which other statements run"
            )
        else:
            latest[old] = outcome
    for file in files.values():
        file.apply()
    rewrites = {
        path: save(file.result.rewrite()) if write else file.result.rewrite()
        for path, file in files.items()
    }
    saved = (
        example for example in latest if example.path in rewrites and rewrites[example.path].written
    )
    return Updated(
        [*rewrites.values()],
        {one: moved(latest[one], files[one.path].successors.of(one)) for one in saved},
    )


def _to_run(example: Example) -> list[bool]:
    return [step.skip is None for step in example.steps if step.has_code]


class _File:
    """The stale SKIPs of one file, and the draft that lacks those which have not been refused."""

    def __init__(self, draft: Draft, settings: Settings) -> None:
        self._start = self.result = draft
        self._settings, self._own = (
            settings,
            {id(example.steps) for example in draft.parsed.examples},
        )
        self._findings: dict[Example, list[Finding]] = {}
        self.successors = Successors(draft.parsed, draft.parsed)

    def add(self, example: Example, skips: Skips) -> None:
        # The SKIPs of an example were tried together, so they have one fix.
        self._findings[example] = [
            one.fixed_by(_removal(example, skips)) for one in findings_of(example, skips)
        ]
        if id(example.steps) not in self._own:
            self.refuse(example, "its text was put together on import")

    def refuse(self, example: Example, cause: str) -> None:
        self._findings[example] = [one.refused(cause) for one in self._findings[example]]

    def apply(self) -> dict[Example, Example]:
        """Gives each example that loses SKIPs, with what it becomes."""
        while True:
            findings = [one for own in self._findings.values() for one in own]
            start = self._start.leaving(obstacle_of(one) for one in findings if one.obstacle)
            self.result, refused = start.apply(findings, self._settings, Guarantee.SAME_OUTPUT)
            if not refused:
                break
            self._findings = {
                key: [refused.get(one, one) for one in own] for key, own in self._findings.items()
            }
        self.successors = Successors(self._start.parsed, self.result.parsed)
        return {
            example: self.successors.of(example)
            for example, own in self._findings.items()
            if own[0].fix
        }


def _removal(example: Example, skips: Skips) -> Iterator[Edit]:
    docstring, gone = example.docstring, skips.union(_endings_of(example, skips))
    assert docstring
    emptied = []
    for step in example.steps:
        for line in step.code:
            written = [
                one
                for one in step.directives
                if line.start <= one.span.start < line.start + len(line.code)
            ]
            if not gone.isdisjoint(written):
                code = _code_without(line, written, gone)
                emptied += [] if code.strip() else [line.row]
                yield from _replacement(docstring, line, code) if code.strip() else ()
    for _, neighbours in groupby(enumerate(emptied), key=lambda pair: pair[1] - pair[0]):
        rows = [row for _, row in neighbours]
        yield from _deletion(docstring, range(rows[0], rows[-1] + 1))


def _endings_of(example: Example, skips: Skips) -> Iterator[Directive]:
    """Each `-SKIP` that has nothing left to turn off."""
    standing: list[Directive] = []
    for step in example.steps:
        in_force = standing[:]
        for directive in (one for one in step.directives if one.name in SKIPS):
            if directive.enable:
                in_force.append(directive)
                continue
            if in_force and skips.issuperset(in_force):
                yield directive
            in_force = []
        standing = (
            standing if step.has_code else [one for one in in_force if one in step.skipped_by]
        )


def _code_without(line: CodeLine, written: Sequence[Directive], gone: Skips) -> str:
    """A line of code without some of its directives. Other directives and comments stay."""
    first, last = written[0].span.start - line.start, written[-1].span.end - line.start
    before, after = line.code[:first], line.code[last:]
    spans = (one.span for one in written if one not in gone)
    if kept := [line.code[start - line.start : end - line.start] for start, end in spans]:
        return f"{before}{', '.join(kept)}{after}"
    *_, prefix = PREFIX.finditer(line.code, line.comment or 0, first + 1)
    return (before[: prefix.start()] + after.lstrip(", \t")).rstrip()


def _replacement(docstring: Docstring, line: CodeLine, code: str) -> Iterator[Edit]:
    """Leaves what both texts start with alone, so that its escapes keep their spelling."""
    same = next(
        (at for at, (old, new) in enumerate(zip(line.code, code, strict=False)) if old != new),
        len(code),
    )
    return replace_text(docstring, line.start + same, line.start + len(line.code), code[same:])


def _deletion(docstring: Docstring, rows: range) -> Iterator[Edit]:
    if rows.start:
        yield from delete_rows(docstring, rows)
    elif rows.stop < len(docstring.lines):
        # The first line has no line end above it to go with it. In a docstring, the quotes then stand alone.
        end = (
            docstring.lines[rows.stop - 1].end
            if docstring.literals
            else docstring.lines[rows.stop].start
        )
        yield from replace_text(docstring, docstring.lines[0].start, end, "")
    else:
        raise CannotEditError("nothing would be left of the docstring")
