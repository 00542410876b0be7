"""Gathers failures and findings by their cause, and writes the settings that would remove those."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from doccheck.model import Cause, CauseKind, Failure, Finding, Status
from doccheck.report.terminal import Terminal, listed, plural
from doccheck.state.report import ExampleRecord

_MOST_PLACES = 4
_WIDTH = 110
# Past this many for one cause, installing what is missing or a baseline serves better than a list.
_MOST_SKIPS = 20


@dataclass
class Group:
    """All that has one cause. An example stands in it once, with its first such failure."""

    cause: Cause
    failures: dict[ExampleRecord, Failure] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def places(self) -> list[str]:
        places = [f"{example.path}:{failure.line}" for example, failure in self.failures.items()]
        places += [f"{finding.path.as_posix()}:{finding.line}" for finding in self.findings]
        return list(dict.fromkeys(places))

    @property
    def count(self) -> str:
        counts = ((len(self.failures), "failure"), (len(self.findings), "diagnostic"))
        return " and ".join(plural(count, noun) for count, noun in counts if count)

    @property
    def hint(self) -> str:
        """What to do about all of them at once."""
        cause = self.cause
        if cause.kind is CauseKind.UNDEFINED_NAME and not cause.setup:
            return (
                "define it in each example, or for all in `setup`; "
                "`doccheck init` takes over a conftest.py's names"
            )
        if cause.kind is not CauseKind.RULE or self.failures:
            return cause.hint
        if all(finding.is_fixable(unsafe=False) for finding in self.findings):
            return f"`doccheck lint --fix --extend-select {cause.subject}` fixes them"
        return f'`ignore = ["{cause.subject}"]` turns the rule off'


def by_cause(examples: Iterable[ExampleRecord], findings: Iterable[Finding]) -> list[Group]:
    """The new failures that have a cause, and the findings. The largest group comes first."""
    groups: dict[Cause, Group] = {}

    def group_of(cause: Cause) -> Group:
        group = groups.setdefault(cause, Group(cause))
        # Of equal causes, only some may know the setup code that removes them.
        group.cause = group.cause if group.cause.setup else cause
        return group

    for example in examples:
        for failure in example.new_failures:
            if failure.cause:
                group_of(failure.cause).failures.setdefault(example, failure)
    for finding in findings:
        group_of(finding.shared_cause).findings.append(finding)
    return sorted(groups.values(), key=lambda group: -len(group.places))


def show_repeats(terminal: Terminal, groups: Sequence[Group]) -> None:
    """Stands in for the failures and findings that were left out, their cause being shown."""
    terminal.line(("Each of these causes is shown once above; -v shows all:", "bold"))
    for group in groups:
        terminal.line((f"  {group.count}: ", "bold red"), group.cause.title)
        places = listed(group.places, _MOST_PLACES)
        for line in textwrap.wrap(places, _WIDTH, break_long_words=False, break_on_hyphens=False):
            terminal.line((f"    {line}", "dim"))
        if group.hint:
            terminal.line(("    hint: ", "bold cyan"), group.hint)
    terminal.line()


def show_settings(terminal: Terminal, groups: Sequence[Group]) -> None:
    if lines := settings_for(groups):
        title = "To remove these causes, add this to your settings in pyproject.toml:"
        terminal.line((title, "bold"))
        for line in ("", *lines, ""):
            terminal.line((line, "green"))


def settings_for(groups: Sequence[Group]) -> list[str]:
    """Lines of TOML, ready to paste. There are none for a single place, whose hint says as much."""
    lists: dict[str, list[str]] = {"setup": [], "flags": [], "data-files": []}
    lines, places = ["[tool.doccheck]"], set()
    # The lines with a dotted key come last, and in TOML each key may stand only once.
    dotted: dict[str, str] = {}
    for group in groups:
        kind, subject, comment = group.cause.kind, _quoted(group.cause.subject), f"# {group.count}"
        if group.cause.setup:
            if kind is CauseKind.UNSEEDED:
                comment += "; use your tests' seed, or record new output with `run --update`"
            lists["setup"].append(f"    {_quoted(group.cause.setup)},  {comment}")
        elif kind is CauseKind.FLAG:
            lists["flags"].append(f"    {subject},  {comment}")
        elif kind is CauseKind.DATA_FILE:
            lists["data-files"].append(f"    {subject},  {comment}")
        elif kind is CauseKind.EARLIER_EXAMPLE:
            lines.append(f'split = "docstring"  {comment}')
        elif kind is CauseKind.VARYING:
            dotted[f"markers.{subject}"] = f'"IGNORE_WANT"  {comment}'
        elif skips := _skips(group):
            dotted |= skips
        else:
            continue
        places.update(group.places)
    for key, items in lists.items():
        lines += [f"{key} = [", *items, "]"] if items else []
    lines += [f"{key} = {value}" for key, value in dotted.items()]
    return lines if len(places) > 1 else []


def _skips(group: Group) -> dict[str, str]:
    """The entries of `skip` for its examples. A module that cannot be imported has one for all."""
    needs = {
        CauseKind.NETWORK: "the network",
        CauseKind.MISSING_MODULE: group.cause.subject or "a module that is not installed",
    }.get(group.cause.kind)
    names = {
        example.module if failure.status is Status.ERROR else example.id
        for example, failure in group.failures.items()
    }
    if not needs or len(names) > _MOST_SKIPS:
        return {}
    return {f"skip.{_quoted(name)}": _quoted(f"needs {needs}") for name in sorted(names)}


def _quoted(text: str) -> str:
    """A JSON string is also a TOML string."""
    return json.dumps(text, ensure_ascii=False)
