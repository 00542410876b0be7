"""A file on its way through rounds of fixes: the checks on each, and the one place that saves."""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import NamedTuple

from doccheck.atomic import replace_file
from doccheck.collect.files import with_text
from doccheck.collect.legacy import plain_blocks
from doccheck.config import Settings
from doccheck.formats import format_of
from doccheck.model import (
    Edit,
    Finding,
    Fix,
    ParsedDocstring,
    ParsedFile,
    Refusal,
    Rewrite,
    Shift,
    SourceFile,
    Span,
)
from doccheck.syntax.parsing import is_same_code, parse_snippet
from doccheck.syntax.scanner import Scanner

# Fixes that overlap take a round each, and one fix can uncover the next.
_MOST_ROUNDS = 12


class Keep(Flag):
    """What a rewrite promises to leave as it is. The program around the docstrings always stays."""

    NOTHING = 0
    PROSE = auto()  # All text around the examples, and how it divides them.
    CODE = auto()  # The code of every example, apart from its comments and layout.
    OUTPUT = auto()


class Objection(NamedTuple):
    """Why a fix is not made. These are the arguments of `Finding.refused`."""

    reason: str
    kind: Refusal | None = None


@dataclass(frozen=True)
class Draft:
    """The file as it was read, and as it is now.

    Attributes:
        made: The findings that have been fixed, with offsets in `original`.
        left: Those that remain, with offsets in `parsed`.
        shifts: How each round of fixes has moved the offsets.
    """

    original: SourceFile
    parsed: ParsedFile
    made: Sequence[Finding] = ()
    left: Sequence[Finding] = ()
    shifts: tuple[Shift, ...] = ()

    @classmethod
    def of(cls, parsed: ParsedFile) -> Draft:
        return cls(parsed.source, parsed)

    def apply(
        self, findings: Sequence[Finding], settings: Settings, safe: Keep, unsafe: Keep
    ) -> tuple[Draft, dict[Fix, Objection]]:
        """Makes the fixes that do no harm, and says what harm each of the others would do.

        The obstacles of the findings are added to `left`. Of two fixes that overlap, only the
        first is tried.

        Args:
            safe: What the safe fixes have to keep.
            unsafe: What the unsafe ones have to keep.
        """
        fixes, parsed = disjoint(findings), self.parsed
        applied: set[Fix] = set()
        refused: dict[Fix, Objection] = {}
        # All are tried at once. A batch that does harm is divided, so one bad fix stops no other.
        batches = [[fix for fix in fixes if fix.safe], [fix for fix in fixes if not fix.safe]]
        while batches:
            if not (batch := batches.pop(0)):
                continue
            after = _with_fixes(self.parsed, [*applied, *batch], settings)
            if harms := _harms(self.parsed, after, safe if batch[0].safe else unsafe, settings):
                batches[:0] = _narrowed(batch, harms, refused)
            else:
                parsed = after
                applied.update(batch)
        shift = Shift(_edits_of(applied))
        made = [self._in_original(finding) for finding in findings if finding.fix in applied]
        left = (*self.left, *obstacles(with_refusals(findings, refused)))
        moved = [_moved(finding, shift.forward) for finding in left]
        shifts = (*self.shifts, shift)
        return Draft(self.original, parsed, [*self.made, *made], moved, shifts), refused

    def rewrite(self) -> Rewrite:
        """The result without its syntax trees, which is cheap to pass between processes."""
        original, source = self.original, self.parsed.source
        if self.parsed.problem:
            return Rewrite(original, original.text, error=self.parsed.problem.placed(source))
        return Rewrite(
            original,
            source.text,
            made=_placed(self.made, original),
            left=_placed(map(self._in_original, self.left), original),
            left_in_text=_placed(self.left, source),
            shifts=self.shifts,
        )

    def _in_original(self, finding: Finding) -> Finding:
        for shift in reversed(self.shifts):
            finding = _moved(finding, shift.backward)
        return finding


def fix_all(
    parsed: ParsedFile,
    find: Callable[[ParsedFile], list[Finding]],
    settings: Settings,
    *,
    unsafe: bool = False,
) -> Draft:
    """Makes the fixes of what `find` reports until no more can be made. Nothing is run."""
    draft = Draft.of(parsed)
    for _ in range(_MOST_ROUNDS):
        found = find(draft.parsed)
        fixable = [finding for finding in found if finding.is_fixable(unsafe=unsafe)]
        result, refused = draft.apply(fixable, settings, Keep.CODE | Keep.OUTPUT, Keep.NOTHING)
        if result.parsed is draft.parsed:
            return replace(draft, left=with_refusals(found, refused))
        draft = result
    found = find(parsed)
    unsettled = {
        finding.fix: Objection("the fixes do not settle") for finding in found if finding.fix
    }
    return Draft(parsed.source, parsed, left=with_refusals(found, unsettled))


def with_refusals(findings: Iterable[Finding], refused: Mapping[Fix, Objection]) -> list[Finding]:
    return [
        found.refused(*refused[found.fix]) if found.fix and found.fix in refused else found
        for found in findings
    ]


def obstacles(findings: Iterable[Finding]) -> list[Finding]:
    """What to list for the findings whose fix was refused."""
    return [
        replace(found.obstacle, rule=found.rule, owner=found.owner, is_cosmetic=found.is_cosmetic)
        for found in findings
        if found.obstacle
    ]


def disjoint(findings: Iterable[Finding]) -> list[Fix]:
    """The fixes, without each that overlaps or touches an earlier one."""
    chosen: list[Fix] = []
    taken: list[Span] = []
    for fix in dict.fromkeys(found.fix for found in findings if found.fix and found.fix.edits):
        span = _extent(fix)
        at = bisect_left(taken, span)
        if not any(_touch(span, other) for other in taken[max(at - 1, 0) : at + 1]):
            taken.insert(at, span)
            chosen.append(fix)
    return chosen


def _extent(fix: Fix) -> Span:
    spans = [edit.span for edit in fix.edits]
    return Span(min(span.start for span in spans), max(span.end for span in spans))


def _touch(first: Span, second: Span) -> bool:
    return first.start <= second.end and second.start <= first.end


def _edits_of(fixes: Iterable[Fix]) -> list[Edit]:
    return sorted((edit for fix in fixes for edit in fix.edits), key=lambda edit: edit.span)


def _moved(finding: Finding, move: Callable[[int], int]) -> Finding:
    """The finding in another text. It loses its edits, which were made for the old one."""
    start = move(finding.offset)
    fix = finding.fix and Fix((), finding.fix.safe)
    return replace(finding, span=Span(start, start + finding.width), fix=fix)


def _placed(findings: Iterable[Finding], source: SourceFile) -> tuple[Finding, ...]:
    ordered = sorted(findings, key=lambda finding: finding.offset)
    return tuple(finding.placed(source) for finding in ordered)


def _with_fixes(parsed: ParsedFile, fixes: Iterable[Fix], settings: Settings) -> ParsedFile:
    old, parts, at = parsed.source.text, [], 0
    for (start, end), text in _edits_of(fixes):
        parts += [old[at:start], text]
        at = end
    return with_text(parsed, "".join(parts) + old[at:], settings)


def _narrowed(
    fixes: list[Fix], harms: Mapping[Span, str], refused: dict[Fix, Objection]
) -> list[list[Fix]]:
    """Divides fixes that do harm into smaller batches. One that alone does harm goes to `refused`.

    The fixes in all harmed docstrings are halved at once, so that the number of trials does not
    grow with that of the docstrings.
    """
    places, innocent = sorted(harms), list[Fix]()
    suspects: dict[Span, list[Fix]] = defaultdict(list)
    for fix in fixes:
        span = _extent(fix)
        place = places[max(bisect_right(places, span.end, key=lambda at: at.start) - 1, 0)]
        (suspects[place] if _touch(place, span) else innocent).append(fix)
    if not suspects:  # The harm lies where no fix does, so any of them may have done it.
        suspects[places[0]], innocent = innocent, []
    first_halves, second_halves = [], []
    for place, group in suspects.items():
        if len(group) == 1:
            refused[group[0]] = Objection(harms[place])
        else:
            first_halves += group[: len(group) // 2]
            second_halves += group[len(group) // 2 :]
    return [innocent, first_halves, second_halves]


def _harms(
    before: ParsedFile, after: ParsedFile, keep: Keep, settings: Settings
) -> dict[Span, str]:
    """How `after` breaks the promise, by the docstring of `before` or else for the whole file."""
    whole = Span(0, len(before.source.text))
    if after.problem:
        return {whole: f"it would break the file: {after.problem.message}"}
    if harm := format_of(before.source.path).harm(before, after, may_change_prose=not keep):
        return {whole: harm}
    if not keep:
        return {}
    if len(before.docstrings) != len(after.docstrings):
        return {whole: "it would change which strings hold examples"}
    harms = {}
    for old, new in zip(before.docstrings, after.docstrings, strict=True):
        if old.docstring.text == new.docstring.text:
            continue
        was, now = _Contents(old, settings), _Contents(new, settings)
        place = Span(old.docstring.runs[0][1], old.docstring.runs[-1][2])
        if Keep.CODE in keep and not _is_same_code(was.code, now.code):
            harms[place] = "it would change the code of an example"
        elif Keep.PROSE in keep and (was.division, was.prose) != (now.division, now.prose):
            harms[place] = (
                "it would empty a block, or change what is code, what is output and what is prose"
            )
        elif Keep.OUTPUT in keep and was.outputs != now.outputs:
            harms[place] = "it would change the expected output of an example"
    return harms


class _Contents:
    """The parts of a docstring that a rewrite may promise to keep.

    Attributes:
        code: That of each step and of each block without prompts, in the order of the text.
        outputs: They are sorted, because a codemod may move a statement together with its output.
        prose: The lines with text outside the examples.
        division: The number of examples, and which blocks hold something.
    """

    def __init__(self, parsed: ParsedDocstring, settings: Settings) -> None:
        steps = [step for example in parsed.examples for step in example.steps]
        code_at, taken = [], set[int]()
        for plain in plain_blocks(parsed, settings):
            code_at.append((plain.rows.start, "\n".join(plain.code)))
            taken.update(plain.rows)
        for step in steps:
            code_at.append((step.row, step.source))
            taken.update(range(step.row, step.want_rows.stop), step.output_rows)
        self.code = [code for _, code in sorted(code_at)]
        self.outputs = sorted(step.want for step in steps if step.want)
        outside = (line for row, line in enumerate(parsed.docstring.lines) if row not in taken)
        self.prose = [line.text for line in outside if not line.is_blank]
        self.division = len(parsed.examples), [bool(block.body) for block in parsed.blocks]


def _is_same_code(old: list[str], new: list[str]) -> bool:
    """Compares the text first, which is quick and needs no valid code, and then the trees."""
    if list(_without_comments(old)) == list(_without_comments(new)):
        return True
    if len(old) == len(new):
        return all(map(is_same_code, old, new))
    return _trees(old) == _trees(new)


def _trees(parts: Iterable[str]) -> list[str]:
    return [tree for code in parts for tree in parse_snippet(code).trees]


def _without_comments(parts: Iterable[str]) -> Iterator[str]:
    for code in parts:
        scanner = Scanner()
        for line in code.split("\n"):
            kept = line[: scanner.feed(line)]
            if scanner.quote:
                yield kept
            elif kept.strip():
                yield kept.rstrip()


def save(rewrite: Rewrite) -> Rewrite:
    """Writes the new text, if there is one. A failure comes back as `error`."""
    if not rewrite.changed:
        return rewrite
    try:
        _write(rewrite.source, rewrite.text)
    except UnicodeEncodeError as error:
        reason = f"{error.object[error.start]!a} does not exist in {rewrite.source.encoding}"
    except OSError as error:
        reason = error.strerror or str(error)
    else:
        return replace(rewrite, left=rewrite.left_in_text, written=True)
    finding = Finding.at(rewrite.made[0].offset if rewrite.made else 0, "not-written", reason)
    return replace(rewrite, error=finding.placed(rewrite.source))


def _write(original: SourceFile, text: str) -> None:
    # The folder's permissions would let a rename through, and so would being root.
    has_write_bit = original.path.stat().st_mode & 0o222
    if not has_write_bit or not os.access(original.path, os.W_OK):
        raise OSError("the file is read-only")
    replace_file(original.path, text.encode(original.encoding), lambda: _check_unchanged(original))


def _check_unchanged(original: SourceFile) -> None:
    found, encoding = original.path.read_bytes(), original.encoding
    if found == original.text.encode(encoding):
        return
    if found.decode(encoding, "replace") == original.text and not encoding.startswith("utf-8"):
        raise OSError(f"saving it as {encoding} would change bytes outside its docstrings")
    raise OSError("the file changed on disk after it was read")
