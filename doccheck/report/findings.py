"""Shows lint findings on the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from doccheck.model import Finding, SourceFile
from doccheck.report.frame import show_frame
from doccheck.report.terminal import Terminal, plural

_FIXABLE = ("[*] ", "cyan")


def show_finding(
    terminal: Terminal,
    found: Finding,
    source: SourceFile | None = None,
    *,
    unsafe_fixes: bool = False,
) -> None:
    """One line or, given the file's text, that line with a code frame and help."""
    place = (f"{found.path}:{found.line}:{found.column}: ", "bold")
    mark = _FIXABLE if found.is_fixable(unsafe=unsafe_fixes) else ""
    terminal.line(place, (f"{found.rule} ", "bold red"), mark, found.message)
    if source is not None:
        show_frame(terminal, source, found.line, column=found.column, width=found.width)
        if found.help:
            terminal.line(("  help: ", "bold cyan"), found.help)
        terminal.line()


def show_statistics(
    terminal: Terminal, findings: Sequence[Finding], *, unsafe_fixes: bool = False
) -> None:
    """How many each rule found, the most first. A rule of whose findings only some can be fixed gets `[-]`."""
    counts = Counter(found.rule for found in findings)
    fixable = Counter(found.rule for found in findings if found.is_fixable(unsafe=unsafe_fixes))
    digits = len(str(max(counts.values(), default=0)))
    for rule, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        mark = _FIXABLE if fixable[rule] == count else ("[-] ", "cyan") if fixable[rule] else "    "
        terminal.line((f"{count:>{digits}}  ", "bold"), mark, (rule, "bold red"))


def show_totals(
    terminal: Terminal,
    findings: Sequence[Finding],
    *,
    fixed: int = 0,
    known: int = 0,
    unsafe_fixes: bool = False,
) -> None:
    """The last lines of `doccheck lint`. `known` counts those that a baseline holds."""
    in_baseline = (
        f" {plural(known, 'known problem')} {'is' if known == 1 else 'are'} in the baseline."
        if known
        else ""
    )
    if findings or fixed:
        parts = f" ({fixed} fixed, {len(findings)} remaining)" if fixed else ""
        terminal.line(f"Found {plural(len(findings) + fixed, 'problem')}{parts}.{in_baseline}")
    else:
        terminal.line((f"No {'new ' if known else ''}problem found.", "green"), in_baseline)
    offered = sum(found.is_fixable(unsafe=unsafe_fixes) for found in findings)
    hidden = sum(found.fix is not None for found in findings) - offered
    if offered:
        more = f" ({hidden} more with `--unsafe-fixes`)" if hidden else ""
        terminal.line(_FIXABLE, f"{offered} can be fixed with `doccheck lint --fix`{more}.")
    elif hidden:
        terminal.line(f"{hidden} can be fixed with `doccheck lint --fix --unsafe-fixes`.")
