"""Failures and the summary of a run, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from doccheck.compare.diff import diff_lines
from doccheck.model import Example, Failure, Outcome, Status
from doccheck.report.account import VERIFIED, Row, account
from doccheck.report.frame import show_frame, show_imported_frame
from doccheck.report.terminal import Piece, Terminal, plural, visible
from doccheck.state.report import ExampleRecord, Report

_STYLES = {Status.PASSED: "green", Status.EMULATED: "cyan", Status.SKIPPED: "yellow"}
_DIFF_STYLES = {"-": "red", "+": "green", " ": "dim"}
_MOST_REASONS = 6
_MOST_LINES = 60


def titled(example_id: str, public_name: str) -> str:
    """An id, behind the name that users know its object by if that is another one."""
    is_other = public_name and public_name != example_id.rpartition("::")[2].rpartition(":")[0]
    return f"{public_name} ({example_id})" if is_other else example_id


def show_status(terminal: Terminal, record: ExampleRecord) -> None:
    """A line for each new failure of an example, or else one for the example."""
    name = titled(record.id, record.public_name)
    for failure in record.new_failures or record.failures[:1]:
        _show_line(
            terminal,
            record.path,
            failure.line,
            name,
            failure.status,
            failure.reason,
            known=failure.baselined,
        )
    if not record.failures:
        _show_line(terminal, record.path, record.line, name, record.status, record.reason)


def _show_line(
    terminal: Terminal,
    path: str,
    line: int,
    name: str,
    status: Status,
    reason: str,
    *,
    known: bool = False,
) -> None:
    verdict, tail = (
        (status.value, f"bold {_STYLES.get(status, 'red')}"),
        " (in the baseline)" if known else "",
    )
    terminal.line(
        (f"{path}:{line}:", "bold"),
        " ",
        verdict,
        f" {name}{reason and f': {reason}'}",
        (tail, "dim"),
    )


def show_failures(terminal: Terminal, outcome: Outcome, rerun: str) -> None:
    """Each new failure of an example with its evidence, and then what they share."""
    example, failures = (
        outcome.example,
        [failure for failure in outcome.failures if not failure.baselined],
    )
    for failure in failures:
        _show_failure(terminal, example, failure)
    stderr = next((failure.stderr for failure in outcome.failures if failure.stderr), "")
    _show_text(
        terminal, "standard error:", stderr, _MOST_LINES // 4 if failures[-1].got else _MOST_LINES
    )
    for hint in dict.fromkeys(failure.hint for failure in failures if failure.hint):
        terminal.line(("  hint: ", "bold cyan"), hint)
    terminal.line(("  rerun: ", "bold cyan"), rerun)
    terminal.line()


def _show_failure(terminal: Terminal, example: Example, failure: Failure) -> None:
    name, step = titled(example.id, example.public_name), failure.step_of(example)
    _show_line(
        terminal, example.path.as_posix(), failure.line, name, failure.status, failure.reason
    )
    if example.public_name and example.docstring and step:
        show_imported_frame(terminal, example.docstring, step, example.steps[0].code[0].row)
    else:
        step = example.step_at(failure.line)
        above = min(max(failure.line - example.line, 0), 3) if step else 2
        show_frame(
            terminal,
            example.source,
            failure.line,
            above=above,
            below=min(len(step.code) - 1, 8) if step else 1,
        )
    if failure.want is not None and failure.got is not None:
        _show_diff(terminal, failure.want, failure.got)
    _show_text(terminal, "", failure.traceback)


def _show_diff(terminal: Terminal, want: str, got: str) -> None:
    terminal.line(
        "  ", ("- expected", "red"), "  ", ("+ got", "green"), "" if got.strip() else " (nothing)"
    )
    lines = list(diff_lines(want, got))
    for line in lines[:_MOST_LINES]:
        style = _DIFF_STYLES[line.sign]
        pieces = [
            (text, f"bold reverse {style}" if marked else style) for text, marked in line.pieces
        ]
        terminal.line((f"  {line.sign} ", style), *pieces)
        carets = "".join(
            ("^" if marked else " ") * len(visible(text)) for text, marked in line.pieces
        )
        if line.sign == "+" and "^" in carets and not terminal.has_colour:
            terminal.line(f"    {carets.rstrip()}")
    if len(lines) > _MOST_LINES:
        terminal.line((f"    and {plural(len(lines) - _MOST_LINES, 'more line')}", "dim"))


def _show_text(terminal: Terminal, title: str, text: str, most: int = _MOST_LINES) -> None:
    if text.strip():
        if title:
            terminal.line((f"  {title}", "dim"))
        for line in text.strip("\n").split("\n")[-most:]:
            terminal.line(("  |", "blue"), f" {line}".rstrip())


def _tally(records: Sequence[ExampleRecord]) -> list[Piece]:
    counts, known = (
        Counter(one.status for one in records),
        Counter(one.status for one in records if one.baselined),
    )
    pieces: list[Piece] = []
    for status in (status for status in Status if counts[status]):
        text = (
            plural(counts[status], "error")
            if status is Status.ERROR
            else f"{counts[status]} {status.value}"
        )
        style = "dim" if known[status] == counts[status] else f"bold {_STYLES.get(status, 'red')}"
        split = (
            f" ({counts[status] - known[status]} new, {known[status]} known)"
            if known[status]
            else ""
        )
        cached = sum(one.cached and one.status is status for one in records)
        pieces += [
            ", " if pieces else "",
            (text, style),
            split,
            f" ({cached} cached)" if cached else "",
        ]
    return pieces or ["no examples"]


def show_warnings(terminal: Terminal, report: Report) -> None:
    for warning in report.warnings:
        terminal.line(("warning: ", "bold yellow"), warning)


def show_summary(
    terminal: Terminal, records: Sequence[ExampleRecord], tail: str = "", *, verbose: bool = False
) -> None:
    rows = account(records)
    # Where every pass is verified in whole and nothing is skipped, the last line says it all.
    if any(row.label != VERIFIED and row.status in (Status.PASSED, Status.SKIPPED) for row in rows):
        terminal.line((f"Of {plural(len(records), 'example')}:", "bold"))
        for row in rows:
            _show_count(terminal, len(row.examples), row.label, row.status)
    if causes := [cause for row in rows for cause in row.parts]:
        terminal.line(("Never run, by cause:", "bold"))
        for cause in causes:
            _show_cause(terminal, cause, verbose=verbose)
    terminal.line(*_tally(records), tail)


def _show_cause(terminal: Terminal, cause: Row, *, verbose: bool) -> None:
    reasons = cause.parts
    most = len(reasons) if verbose or len(reasons) == _MOST_REASONS + 1 else _MOST_REASONS
    _show_count(terminal, len(cause.examples), cause.label)
    for reason in reasons[:most]:
        _show_count(terminal, len(reason.examples), reason.label, width=12)
    if rest := reasons[most:]:
        count = sum(len(reason.examples) for reason in rest)
        _show_count(terminal, count, f"for {len(rest)} other reasons (see -v)", width=12)


def _show_count(
    terminal: Terminal, count: int, label: str, status: Status = Status.SKIPPED, width: int = 6
) -> None:
    terminal.line((f"{count:>{width}}", _STYLES.get(status, "red")), f"  {label}")


def show_durations(terminal: Terminal, records: Sequence[ExampleRecord], count: int) -> None:
    timed = sorted(
        (record for record in records if record.status is not Status.SKIPPED),
        key=lambda record: -record.seconds,
    )
    terminal.line(("Slowest:", "bold"))
    for record in timed[: count or None]:
        terminal.line(f"{record.seconds:>8.2f} s  {record.id}")
