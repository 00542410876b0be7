"""A file on its way through rounds of fixes, and the one loop that applies fixes until none is left."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from doccheck.config import Settings
from doccheck.fix.apply import apply_fixes
from doccheck.fix.verify import Guarantee
from doccheck.model import Edit, Finding, Fix, ParsedFile, Rewrite, SourceFile, Span

# Fixes that overlap take a round each, and one fix can uncover the next, as prompts uncover a `# required:` comment.
_MOST_ROUNDS = 12


class _Round:
    """Maps offsets between the texts before and after a set of edits."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._before, self._after, growth = [Span(0, 0)], [Span(0, 0)], 0
        for (start, end), text in sorted(edits, key=lambda edit: edit.span):
            self._before.append(Span(start, end))
            self._after.append(Span(start + growth, start + growth + len(text)))
            growth += len(text) - (end - start)

    def forward(self, finding: Finding) -> Finding:
        return self._moved(finding, self._before, self._after)

    def backward(self, finding: Finding) -> Finding:
        return self._moved(finding, self._after, self._before)

    @staticmethod
    def _moved(finding: Finding, here: list[Span], there: list[Span]) -> Finding:
        at = bisect_right(here, finding.offset, key=lambda span: span.start) - 1
        start = (
            there[at].start
            if finding.offset < here[at].end
            else there[at].end + finding.offset - here[at].end
        )
        # The edits of its fix were made for the other text.
        return replace(
            finding,
            span=Span(start, start + finding.width),
            fix=finding.fix and Fix((), finding.fix.safe),
        )


@dataclass(frozen=True)
class Draft:
    """The file as it was read and as it is now, in memory.

    Attributes:
        made: The findings that have been fixed, with offsets in `original`.
        left: Those that remain, with offsets in `parsed`.
    """

    original: SourceFile
    parsed: ParsedFile
    made: tuple[Finding, ...] = ()
    left: tuple[Finding, ...] = ()
    rounds: tuple[_Round, ...] = ()

    @classmethod
    def of(cls, parsed: ParsedFile) -> Draft:
        return cls(parsed.source, parsed)

    def leaving(self, findings: Iterable[Finding]) -> Draft:
        return replace(self, left=(*self.left, *findings))

    def apply(
        self, findings: Sequence[Finding], settings: Settings, guarantee: Guarantee
    ) -> tuple[Draft, dict[Finding, Finding]]:
        """Makes those fixes that do not overlap. Also gives each finding whose fix would do harm, with its refusal."""
        result = apply_fixes(
            self.parsed, dict.fromkeys(one.fix for one in findings if one.fix), settings, guarantee
        )
        causes, applied = dict(result.refused), set(result.applied)
        refused = {
            one: one.refused(causes[one.fix]) for one in findings if one.fix and one.fix in causes
        }
        if not applied:
            return self, refused
        latest = _Round(edit for fix in applied for edit in fix.edits)
        made = (*self.made, *(self._in_original(one) for one in findings if one.fix in applied))
        left = tuple(map(latest.forward, self.left))
        return Draft(self.original, result.parsed, made, left, (*self.rounds, latest)), refused

    def fixed(
        self,
        find: Callable[[ParsedFile], list[Finding]],
        settings: Settings,
        guarantee: Guarantee,
        *,
        unsafe: bool,
    ) -> tuple[Draft, list[Finding]]:
        """Applies the fixes of what `find` reports, until there are none that can be made. Also gives what remains."""
        draft = self
        for _ in range(_MOST_ROUNDS):
            found = find(draft.parsed)
            following, refused = draft.apply(
                [one for one in found if one.is_fixable(unsafe=unsafe)], settings, guarantee
            )
            if following is draft:
                return draft, [refused.get(one, one) for one in found]
            draft = following
        return self, [
            one.refused("the fixes do not settle") if one.fix else one for one in find(self.parsed)
        ]

    def rewrite(self) -> Rewrite:
        """The result without its syntax trees, which is cheap to keep and to pass between processes."""
        original, source = self.original, self.parsed.source
        if self.parsed.problem:
            return Rewrite(original, original.text, error=self.parsed.problem.placed(source))
        made, left = (
            _placed(self.made, original),
            _placed(map(self._in_original, self.left), original),
        )
        return Rewrite(original, source.text, made, left, _placed(self.left, source))

    def _in_original(self, finding: Finding) -> Finding:
        for earlier in reversed(self.rounds):
            finding = earlier.backward(finding)
        return finding


def fix_all(
    parsed: ParsedFile,
    find: Callable[[ParsedFile], list[Finding]],
    settings: Settings,
    *,
    unsafe: bool = False,
) -> Draft:
    """A file after the fixes of `format` or `lint`, with what they cannot fix left in it."""
    draft, remaining = Draft.of(parsed).fixed(find, settings, Guarantee.SAME_OUTPUT, unsafe=unsafe)
    return draft.leaving(remaining)


def _placed(findings: Iterable[Finding], source: SourceFile) -> tuple[Finding, ...]:
    return tuple(one.placed(source) for one in sorted(findings, key=lambda one: one.offset))
