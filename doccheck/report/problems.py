"""Shows a finding or a failure on the terminal, with its code frame and its evidence."""

from collections.abc import Sequence

from doccheck.compare.diff import diff_lines
from doccheck.model import Docstring, Example, Failure, Finding, Outcome, SourceFile, Status, Step
from doccheck.report.terminal import FIXABLE, Terminal, colour_of, plural, visible
from doccheck.state.report import ExampleRecord, titled

_MOST_LINES, _WIDEST = 60, 200
_DIFF_STYLES = {"-": "red", "+": "green", " ": "dim"}


def show_finding(
    terminal: Terminal,
    finding: Finding,
    source: SourceFile | None = None,
    *,
    unsafe_fixes: bool = False,
) -> None:
    """One line or, given the file's text, that line with a code frame and help."""
    place = (f"{finding.path}:{finding.line}:{finding.column}: ", "bold")
    mark = FIXABLE if finding.is_fixable(unsafe=unsafe_fixes) else ""
    terminal.line(place, (f"{finding.rule} ", "bold red"), mark, finding.message)
    if source is not None:
        _show_frame(terminal, source, finding.line, column=finding.column, width=finding.width)
        if finding.help:
            terminal.line(("  help: ", "bold cyan"), finding.help)
        terminal.line()


def show_status(terminal: Terminal, example: ExampleRecord) -> None:
    """A line for each new failure of an example, or else one for the example."""
    tail = " (in the baseline)" if example.baselined else ""
    results: Sequence[ExampleRecord | Failure] = example.new_failures or example.failures[:1]
    for result in results or [example]:
        place = f"{example.path}:{result.line}"
        _show_headline(terminal, place, result.status, titled(example), result.reason, tail)


def show_failures(terminal: Terminal, outcome: Outcome, rerun: str) -> None:
    """Each new failure of an example with its evidence, and then what they share."""
    failures = [failure for failure in outcome.failures if not failure.baselined]
    for failure in failures:
        _show_failure(terminal, outcome.example, failure)
    stderr = next((failure.stderr for failure in outcome.failures if failure.stderr), "")
    if stderr.strip():
        terminal.line(("  standard error:", "dim"))
        _show_last_lines(terminal, stderr, _MOST_LINES // 4 if failures[-1].got else _MOST_LINES)
    for hint in dict.fromkeys(failure.hint for failure in failures if failure.hint):
        terminal.line(("  hint: ", "bold cyan"), hint)
    terminal.line(("  rerun: ", "bold cyan"), rerun)
    terminal.line()


def _show_headline(
    terminal: Terminal, place: str, status: Status, name: str, reason: str, tail: str = ""
) -> None:
    verdict = status.value, f"bold {colour_of(status)}"
    what = f" {name}: {reason}" if reason else f" {name}"
    terminal.line((f"{place}:", "bold"), " ", verdict, what, (tail, "dim"))


def _show_failure(terminal: Terminal, example: Example, failure: Failure) -> None:
    place = f"{example.path.as_posix()}:{failure.line}"
    _show_headline(terminal, place, failure.status, titled(example), failure.reason)
    if example.public_name and example.docstring and (step := failure.step_of(example)):
        _show_imported_frame(terminal, example.docstring, step, example.steps[0].row)
    elif step := example.step_at(failure.line):
        above, below = min(max(failure.line - example.line, 0), 3), min(len(step.code) - 1, 8)
        _show_frame(terminal, example.source, failure.line, above=above, below=below)
    else:
        _show_frame(terminal, example.source, failure.line)
    if failure.want is not None and failure.got is not None:
        _show_diff(terminal, failure.want, failure.got)
    if failure.traceback.strip():
        _show_last_lines(terminal, failure.traceback, _MOST_LINES)


def _show_diff(terminal: Terminal, want: str, got: str) -> None:
    nothing = "" if got.strip() else " (nothing)"
    terminal.line("  ", ("- expected", "red"), "  ", ("+ got", "green"), nothing)
    lines = list(diff_lines(want, got))
    for line in lines[:_MOST_LINES]:
        style = _DIFF_STYLES[line.sign]
        pieces, carets = [], ""
        for text, is_marked in line.pieces:
            pieces.append((text, f"bold reverse {style}" if is_marked else style))
            carets += ("^" if is_marked else " ") * len(visible(text))
        terminal.line((f"  {line.sign} ", style), *pieces)
        if line.sign == "+" and "^" in carets and not terminal.has_colour:
            terminal.line(f"    {carets.rstrip()}")
    if len(lines) > _MOST_LINES:
        terminal.line((f"    and {plural(len(lines) - _MOST_LINES, 'more line')}", "dim"))


def _show_last_lines(terminal: Terminal, text: str, count: int) -> None:
    for line in text.strip("\n").split("\n")[-count:]:
        terminal.line(("  |", "blue"), f" {line}".rstrip())


def _show_frame(
    terminal: Terminal,
    source: SourceFile,
    line: int,
    *,
    column: int = 0,
    width: int = 1,
    above: int = 2,
    below: int = 1,
) -> None:
    """Marks `line` with an arrow or, given a column, `width` characters of it with carets."""
    last = min(line + below, len(source.line_starts)) if source.text else 0
    digits = len(str(last))
    for number in range(max(line - above, 1), last + 1):
        text = source.line_text(number)
        arrow = ">" if number == line and not column else " "
        shown = text[:_WIDEST].expandtabs(4).rstrip() + ("..." if len(text) > _WIDEST else "")
        code = f" {shown}".rstrip(), "" if number == line else "dim"
        terminal.line((arrow, "bold red"), (f" {number:>{digits}} |", "blue"), code)
        if number == line and 0 < column <= _WIDEST:
            lead = len(visible(text[: column - 1].expandtabs(4)))
            carets = "^" * max(min(width, len(shown) - lead), 1)
            terminal.line((f"  {'':>{digits}} |", "blue"), (f" {'':>{lead}}{carets}", "bold red"))


def _show_imported_frame(terminal: Terminal, docstring: Docstring, step: Step, top: int) -> None:
    """A statement of a docstring that no file spells out. No row above `top` is shown."""
    first = step.row
    rows = range(max(first - 3, top), min(step.code[-1].row, first + 8) + 1)
    margin = min(docstring.lines[row].indent for row in rows if docstring.lines[row].text.strip())
    for row in rows:
        line = docstring.lines[row]
        text = f" {' ' * (line.indent - margin)}{line.text.strip()[:_WIDEST]}".rstrip()
        arrow, style = (">", "") if row == first else (" ", "dim")
        terminal.line((arrow, "bold red"), (" |", "blue"), (text, style))
