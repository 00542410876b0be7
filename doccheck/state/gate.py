"""The gate: finds what ran in no job, unless `allow-unmet` excuses it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.config import Settings
from doccheck.errors import did_you_mean
from doccheck.model import Finding, SkipCause, Span, Status
from doccheck.state.report import ExampleRecord, Report

# The rule of the gate's own findings. A later merge drops them and decides anew.
UNRUN_RULE = "unrun-example"


def with_excuses(report: Report, settings: Settings) -> Report:
    """The same with the examples marked that `allow_unmet` excuses, and a warning for what looks like a slip in it."""
    examples = [
        replace(one, excused=bool(one.unrun_lines) and not _owed(one, settings))
        for one in report.examples
    ]
    return replace(
        report, examples=examples, warnings=(*report.warnings, *_slips(examples, settings))
    )


def unrun_findings(examples: Sequence[ExampleRecord], settings: Settings) -> list[Finding]:
    return [_finding(example, owed) for example in examples if (owed := _owed(example, settings))]


def _owed(example: ExampleRecord, settings: Settings) -> dict[int, tuple[str, ...]]:
    """The statements that some job should have run, each with what all jobs lacked for it.

    One excused requirement is enough, since a statement that needs it cannot run whatever else is there.
    """
    allowed = {_key(name, settings) for given in settings.allow_unmet for name in _readings(given)}

    def is_excused(lacked: Sequence[str] | None) -> bool:
        if lacked is None:
            # An older report does not say which statement lacked what, so all of it has to be excused.
            return bool(example.unmet) and all(
                _key(name, settings) in allowed for name in example.unmet
            )
        return any(_key(name, settings) in allowed for name in lacked)

    lacking = example.unmet_by_line
    return {
        line: lacking.get(line) or example.unmet
        for line in example.unrun_lines
        if not is_excused(lacking.get(line))
    }


def _readings(given: str) -> tuple[str, ...]:
    """As with `--capability`, a variable may be named without `env:`."""
    return given, f"env:{given}"


def _key(requirement: str, settings: Settings) -> str:
    """The spellings and aliases of a device are one requirement."""
    return f"env:{device}" if (device := settings.device_of(requirement)) else requirement


def _slips(examples: Sequence[ExampleRecord], settings: Settings) -> Iterator[str]:
    named = sorted(
        {
            _key(name, settings)
            for example in examples
            for name in (*example.requires, *example.unmet)
        }
    )
    for given in settings.allow_unmet:
        if not any(_key(name, settings) in named for name in _readings(given)):
            # A device is never suggested: excusing the GPU by mistake would defeat the gate.
            others = (name for name in named if not settings.device_of(name))
            yield f"allow-unmet: no example requires {given}{did_you_mean(given, others)}"


def _finding(example: ExampleRecord, owed: dict[int, tuple[str, ...]]) -> Finding:
    unmet = list(dict.fromkeys(name for names in owed.values() for name in names))
    needs = f"requires {', '.join(unmet)}" if unmet else example.reason or "requires a GPU"
    if example.skip_cause is SkipCause.SELF:
        needs = f"{needs}, and {example.reason}" if unmet else example.reason
    what = {Status.SKIPPED: "ran in no job", Status.EMULATED: "was only emulated"}
    return Finding(
        Span(0, 0),
        f"{example.id} {what.get(example.status, 'has statements that ran in no job')}: {needs}",
        rule=UNRUN_RULE,
        path=Path(example.path),
        line=min(owed),
        column=1,
        # The baseline knows the finding by these two, so a further requirement makes it new.
        owner=example.short_name,
        code=", ".join(sorted(unmet)),
    )
