"""What a call comes to: the account of how much it has proved, and its last lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doccheck.model import Finding, SkipCause, Status
from doccheck.report.terminal import FIXABLE, Piece, Terminal, colour_of, listed, plural
from doccheck.state.report import ExampleRecord, grouped

_VERIFIED, _UNCHECKED, _IN_PART = "output verified", "ran without a check", "ran only in part"
_EMULATED, _WENT_WRONG, NEVER_RUN = "ran only on the stand-in for a GPU", "went wrong", "never run"
# The rows of the account, from the best proved to the least, with the status that colours each.
_ROWS = {
    _VERIFIED: Status.PASSED,
    _UNCHECKED: Status.PASSED,
    _IN_PART: Status.SKIPPED,
    _EMULATED: Status.EMULATED,
    _WENT_WRONG: Status.FAILED,
    NEVER_RUN: Status.SKIPPED,
}
# What another job could make up for comes first.
_CAUSES: dict[SkipCause | None, str] = {
    SkipCause.REQUIREMENT: "a requirement is not met",
    SkipCause.NOT_EMULATED: "cannot be emulated",
    SkipCause.SELF: "skipped itself",
    SkipCause.TEMPLATE: "a template",
    SkipCause.NOT_REACHED: "not reached",
    SkipCause.DIRECTIVE: "an explicit SKIP",
    SkipCause.OPTED_OUT: "opted out",
    SkipCause.NO_PROMPTS: "code without prompts, or a notebook",
    SkipCause.NOT_NAMED: "a file that runs only when it is named",
    SkipCause.ONLY_SHOWN: "only shown",
    SkipCause.NOT_DOCUMENTATION: "not documentation",
    SkipCause.NO_STATEMENT: "no statement",
}
_MOST_REASONS, _MOST_FILES = 6, 3


class Row(NamedTuple):
    """Some examples, and the rows that divide them further. `status` gives its colour."""

    label: str
    examples: Sequence[ExampleRecord]
    status: Status = Status.SKIPPED
    parts: Sequence[Row] = ()


def account(examples: Sequence[ExampleRecord]) -> Iterator[Row]:
    """The rows that are not empty. Each example stands in exactly one."""
    for label, members in grouped(examples, _row_of, _ROWS).items():
        unchecked = label == _IN_PART and sum(not member.checked_outputs for member in members)
        text = f"{label} ({unchecked} without a check)" if unchecked else label
        parts = list(_rows_of_skipped(members)) if label == NEVER_RUN else []
        yield Row(text, members, _ROWS[label], parts)


def _row_of(example: ExampleRecord) -> str:
    if example.status is not Status.PASSED:
        labels = {Status.SKIPPED: NEVER_RUN, Status.EMULATED: _EMULATED}
        return labels.get(example.status, _WENT_WRONG)
    if example.skipped_steps:
        return _IN_PART
    return _VERIFIED if example.checked_outputs else _UNCHECKED


def _rows_of_skipped(skipped: Sequence[ExampleRecord]) -> Iterator[Row]:
    """A cause with a single reason goes by that reason, unless `what_would_run` explains it."""
    for cause, members in grouped(skipped, lambda example: example.skip_cause, _CAUSES).items():
        reasons = grouped(members, lambda example: example.reason or "for no stated reason")
        rows = [Row(*reason) for reason in reasons.items()]
        rows.sort(key=lambda row: (-len(row.examples), row.label))
        if cause in (SkipCause.NO_PROMPTS, SkipCause.NOT_NAMED):
            yield Row(_CAUSES[cause], members)
        elif cause in _CAUSES and len(rows) > 1:
            yield Row(_CAUSES[cause], members, parts=rows)
        else:
            yield from rows


def what_would_run(examples: Sequence[ExampleRecord]) -> Iterator[str]:
    """A sentence for each kind of block that does not run unless it is asked to."""
    causes = grouped(examples, lambda example: example.skip_cause)
    if blocks := causes.get(SkipCause.NO_PROMPTS):
        yield (
            f"{plural(len(blocks), 'block')} of Python without prompts did not run; "
            "`run-fences = true` runs such blocks"
        )
    if blocks := causes.get(SkipCause.NOT_NAMED):
        files = listed(list(dict.fromkeys(block.path for block in blocks)), _MOST_FILES)
        yield (
            f"{plural(len(blocks), 'example')} in {files} did not run; "
            "name such a file, or match it with `include`"
        )


def show_account(terminal: Terminal, examples: Sequence[ExampleRecord], *, verbose: bool) -> None:
    rows = list(account(examples))
    # Where every pass is verified in whole and nothing is skipped, the last line says it all.
    if any(row.label not in (_VERIFIED, _EMULATED, _WENT_WRONG) for row in rows):
        terminal.line((f"Of {plural(len(examples), 'example')}:", "bold"))
        for row in rows:
            _show_row(terminal, row)
    if rows and rows[-1].parts:
        terminal.line(("Never run, by cause:", "bold"))
        for cause in rows[-1].parts:
            _show_cause(terminal, cause, verbose=verbose)
    for sentence in what_would_run(examples):
        terminal.line(("note: ", "bold cyan"), sentence)


def _show_cause(terminal: Terminal, cause: Row, *, verbose: bool) -> None:
    reasons = list(cause.parts)
    if len(rest := reasons[_MOST_REASONS:]) > 1 and not verbose:
        examples = [example for reason in rest for example in reason.examples]
        reasons[_MOST_REASONS:] = [Row(f"for {len(rest)} other reasons (see -v)", examples)]
    _show_row(terminal, cause)
    for reason in reasons:
        _show_row(terminal, reason, width=12)


def _show_row(terminal: Terminal, row: Row, width: int = 6) -> None:
    terminal.line((f"{len(row.examples):>{width}}", colour_of(row.status)), f"  {row.label}")


def tally(examples: Sequence[ExampleRecord]) -> list[Piece]:
    """Such as "4 passed (1 cached), 1 failed"."""
    pieces: list[Piece] = []
    for status, members in grouped(examples, lambda example: example.status, Status).items():
        count = len(members)
        known = sum(example.baselined for example in members)
        cached = sum(example.cached for example in members)
        text = plural(count, "error") if status is Status.ERROR else f"{count} {status.value}"
        pieces += [
            ", " if pieces else "",
            (text, "dim" if known == count else f"bold {colour_of(status)}"),
            f" ({count - known} new, {known} known)" if known else "",
            f" ({cached} cached)" if cached else "",
        ]
    return pieces or ["no examples"]


def show_durations(terminal: Terminal, examples: Sequence[ExampleRecord], count: int) -> None:
    timed = [example for example in examples if example.status is not Status.SKIPPED]
    terminal.line(("Slowest:", "bold"))
    for example in sorted(timed, key=lambda example: -example.seconds)[: count or None]:
        terminal.line(f"{example.seconds:>8.2f} s  {example.id}")


def show_statistics(terminal: Terminal, findings: Sequence[Finding], *, unsafe_fixes: bool) -> None:
    """How many each rule found, the most first. `[-]` marks a rule where only some have a fix."""
    counts = Counter(finding.rule for finding in findings)
    fixable = Counter(found.rule for found in findings if found.is_fixable(unsafe=unsafe_fixes))
    digits = len(str(max(counts.values(), default=0)))
    for rule, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        marks: dict[int, Piece] = {0: "    ", count: FIXABLE}
        mark = marks.get(fixable[rule], ("[-] ", "cyan"))
        terminal.line((f"{count:>{digits}}  ", "bold"), mark, (rule, "bold red"))


def show_totals(
    terminal: Terminal, findings: Sequence[Finding], *, fixed: int, known: int, unsafe_fixes: bool
) -> None:
    """The last lines of `doccheck lint`. `known` counts those that a baseline holds."""
    verb = "is" if known == 1 else "are"
    in_baseline = f" {plural(known, 'known problem')} {verb} in the baseline." if known else ""
    if findings or fixed:
        parts = f" ({fixed} fixed, {len(findings)} remaining)" if fixed else ""
        terminal.line(f"Found {plural(len(findings) + fixed, 'problem')}{parts}.{in_baseline}")
    else:
        terminal.line((f"No {'new ' if known else ''}problem found.", "green"), in_baseline)
    offered = sum(finding.is_fixable(unsafe=unsafe_fixes) for finding in findings)
    hidden = sum(finding.fix is not None for finding in findings) - offered
    if offered:
        more = f" ({hidden} more with `--unsafe-fixes`)" if hidden else ""
        terminal.line(FIXABLE, f"{offered} can be fixed with `doccheck lint --fix`{more}.")
    elif hidden:
        terminal.line(f"{hidden} can be fixed with `doccheck lint --fix --unsafe-fixes`.")
