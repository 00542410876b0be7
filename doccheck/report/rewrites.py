"""Shows what a rewrite did, would do, and had to leave."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

from doccheck.model import Finding, Rewrite
from doccheck.report.terminal import Terminal, plural

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Verbs(NamedTuple):
    do: str
    done: str


def show_rewrite(
    terminal: Terminal, rewrite: Rewrite, verbs: Verbs, *, diff: bool, verbose: bool
) -> None:
    """A diff, a line for each change or a line for the file, and then what had to be left."""
    if rewrite.changed and diff:
        _show_diff(rewrite)
    elif rewrite.changed:
        verb = (f"{verbs.done} ", "green") if rewrite.written else (f"would {verbs.do} ", "yellow")
        terminal.line(verb, f"{rewrite.source.path} ({plural(len(rewrite.made), 'change')})")
        for change in rewrite.made if verbose else ():
            terminal.line("  ", _place(change), (f"{change.rule} ", "dim"), change.message)
    for found in rewrite.left:
        terminal.line(_place(found), ("left as it is: ", "yellow"), found.message)
    if rewrite.error:
        terminal.line(
            _place(rewrite.error), ("file not rewritten: ", "bold red"), rewrite.error.message
        )


def totals(rewrites: Sequence[Rewrite], verbs: Verbs) -> str:
    """A summary line, such as "2 files reformatted, 1 file unchanged, 3 places left as they are"."""
    changed, failed = sum(one.changed for one in rewrites), sum(bool(one.error) for one in rewrites)
    left = [finding for one in rewrites for finding in one.left]
    counts = [
        (
            changed,
            "file",
            verbs.done if any(one.written for one in rewrites) else f"would be {verbs.done}",
        ),
        (len(rewrites) - changed - failed, "file", "unchanged"),
        (failed, "file", "could not be rewritten"),
        (
            len(left),
            "place",
            ("left as it is" if len(left) == 1 else "left as they are") + _by_cause(left),
        ),
    ]
    return (
        ", ".join(f"{plural(count, noun)} {rest}" for count, noun, rest in counts if count)
        or "No file has an example"
    )


def _by_cause(left: Sequence[Finding]) -> str:
    """Such as " (2 contradicted, 1 not run)". Empty if no cause is known."""
    from doccheck.fix.causes import Cause

    labels = {cause.value: cause.label for cause in Cause}
    counts = Counter(labels.get(one.help, one.rule) for one in left)
    listed = ", ".join(f"{count} {label}" for label, count in counts.most_common())
    return f" ({listed})" if any(one.help in labels for one in left) else ""


def _place(found: Finding) -> tuple[str, str]:
    return f"{found.path}:{found.line}: ", "bold"


def _show_diff(rewrite: Rewrite) -> None:
    """Prints a unified diff. In a pipe it has the file's own bytes, so that `patch -p1` and `git apply` take it."""
    terminal, source = Terminal(), rewrite.source
    old, new = (text.encode(source.encoding) for text in (source.text, rewrite.text))
    # Each byte is taken for one character, because a patch has lines that end in LF and no encoding.
    lines = _diff(source.path, old.decode("latin-1"), new.decode("latin-1"))
    buffer = getattr(sys.stdout, "buffer", None)
    if buffer and not terminal.has_colour and not sys.stdout.isatty():
        terminal.patch("".join(lines).encode("latin-1"))
        return
    for line in lines:
        text = line.encode("latin-1").decode(source.encoding, "replace").rstrip("\r\n").expandtabs()
        terminal.line(
            (text, "bold" if text.startswith(("--- ", "+++ ")) else _COLOURS.get(text[:1], ""))
        )


def _diff(path: Path, old: str, new: str) -> Iterator[str]:
    name = os.fsencode(path.as_posix().lstrip("/")).decode("latin-1")
    end = "\t" if " " in name else ""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    for line in unified_diff(before, after, f"a/{name}{end}", f"b/{name}{end}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
