"""Gathers failures and findings by their cause, and tells what they come to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from doccheck.model import Cause, CauseKind, Finding
from doccheck.report.terminal import Terminal, plural
from doccheck.state.report import ExampleRecord, FailureRecord

_MOST_PLACES = 4
_WIDTH = 110
# Equal messages alone, such as "invalid syntax", suggest a common cause only from this many on.
_FEWEST_ALIKE = 4


@dataclass
class Group:
    """All that has one cause. An example stands in it once, with its first failure of that cause."""

    cause: Cause
    failures: list[tuple[ExampleRecord, FailureRecord]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def places(self) -> list[str]:
        failures = (f"{example.path}:{failure.line}" for example, failure in self.failures)
        return list(
            dict.fromkeys(
                [*failures, *(f"{one.path.as_posix()}:{one.line}" for one in self.findings)]
            )
        )

    @property
    def count(self) -> str:
        counts = ((len(self.failures), "failure"), (len(self.findings), "diagnostic"))
        return " and ".join(plural(count, noun) for count, noun in counts if count)

    @property
    def hint(self) -> str:
        """What to do about all of them at once."""
        cause = self.cause
        if cause.kind is CauseKind.UNDEFINED_NAME and not cause.setup:
            return "define it in each example, or for all in `setup`; `doccheck init` takes over a conftest.py's names"
        if cause.kind is CauseKind.RULE and self.findings and not self.failures:
            ignore = f'`ignore = ["{cause.subject}"]` turns the rule off'
            is_fixable = all(one.is_fixable(unsafe=False) for one in self.findings)
            return (
                f"`doccheck lint --fix --extend-select {cause.subject}` fixes them"
                if is_fixable
                else ignore
            )
        return cause.hint


def by_cause(examples: Iterable[ExampleRecord], findings: Iterable[Finding] = ()) -> list[Group]:
    """The new failures that have a cause, and the findings. The largest group comes first."""
    groups: dict[Cause, Group] = {}

    def group_of(cause: Cause) -> Group:
        group = groups.setdefault(cause, Group(cause))
        group.cause = max(group.cause, cause, key=lambda one: (one.is_confirmed, bool(one.setup)))
        return group

    for example in examples:
        for cause, failure in {
            one.cause: one for one in reversed(example.new_failures) if one.cause
        }.items():
            group_of(cause).failures.append((example, failure))
    for finding in findings:
        group_of(finding.shared_cause).findings.append(finding)
    return sorted(groups.values(), key=lambda group: -len(group.places))


def first_of_each_cause(findings: Sequence[Finding]) -> list[Finding]:
    counts, seen, firsts = Counter(one.shared_cause for one in findings), set(), []
    for finding in findings:
        cause = finding.shared_cause
        if cause not in seen or (not finding.cause and counts[cause] < _FEWEST_ALIKE):
            firsts.append(finding)
        seen.add(cause)
    return firsts


def show_repeats(terminal: Terminal, groups: Sequence[Group]) -> None:
    """Stands in for the failures and findings that were left out because their cause had been shown."""
    if groups:
        terminal.line(("Each of these causes is shown once above; -v shows all:", "bold"))
    for group in groups:
        terminal.line((f"  {group.count}: ", "bold red"), group.cause.title)
        for line in _listed(group.places):
            terminal.line((f"    {line}", "dim"))
        if group.hint:
            terminal.line(("    hint: ", "bold cyan"), group.hint)
    if groups:
        terminal.line()


def _listed(places: Sequence[str]) -> list[str]:
    """The first places, on as few lines as they fit on."""
    lines = [places[0]]
    for place in places[1:_MOST_PLACES]:
        if len(lines[-1]) + len(place) < _WIDTH:
            lines[-1] += f", {place}"
        else:
            lines.append(place)
    lines[-1] += f" and {len(places) - _MOST_PLACES} more" if len(places) > _MOST_PLACES else ""
    return lines
