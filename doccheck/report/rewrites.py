"""Shows what a rewrite did, would do, and had to leave."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from doccheck.model import Finding, Refusal, Rewrite
from doccheck.report.terminal import Terminal, plural

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_LINE = r"[^\n]*\n|[^\n]+"  # In a patch only LF ends a line.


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
    """A summary line, such as "2 files reformatted, 1 file unchanged, 1 place left as it is"."""
    changed = sum(rewrite.changed for rewrite in rewrites)
    failed = sum(bool(rewrite.error) for rewrite in rewrites)
    left = [finding for rewrite in rewrites for finding in rewrite.left]
    is_written = any(rewrite.written for rewrite in rewrites)
    as_they_are = "as it is" if len(left) == 1 else "as they are"
    counts = [
        (changed, "file", verbs.done if is_written else f"would be {verbs.done}"),
        (len(rewrites) - changed - failed, "file", "unchanged"),
        (failed, "file", "could not be rewritten"),
        (len(left), "place", f"left {as_they_are}{_by_refusal(left)}"),
    ]
    parts = [f"{plural(count, noun)} {rest}" for count, noun, rest in counts if count]
    return ", ".join(parts) or "No file has an example"


def _by_refusal(left: Sequence[Finding]) -> str:
    """Such as " (2 contradicted, 1 not run)". Empty if no kind of refusal is known."""
    labels = {kind.value: kind.name.lower().replace("_", " ") for kind in Refusal}
    counts = Counter(labels.get(finding.help, finding.rule) for finding in left)
    listed = ", ".join(f"{count} {label}" for label, count in counts.most_common())
    return f" ({listed})" if any(finding.help in labels for finding in left) else ""


def _place(found: Finding) -> tuple[str, str]:
    return f"{found.path}:{found.line}: ", "bold"


def _show_diff(rewrite: Rewrite) -> None:
    """In a pipe the diff has the file's own bytes, so that `patch -p1` and `git apply` take it."""
    terminal, lines = Terminal(), _diff(rewrite)
    if hasattr(sys.stdout, "buffer") and not terminal.has_colour and not sys.stdout.isatty():
        terminal.patch(b"".join(lines))
        return
    for line in lines:
        text = line.decode(rewrite.source.encoding, "replace").rstrip("\r\n").expandtabs()
        style = "bold" if text.startswith(("--- ", "+++ ")) else _COLOURS.get(text[:1], "")
        terminal.line((text, style))


def _diff(rewrite: Rewrite) -> Iterator[bytes]:
    source = rewrite.source
    name = os.fsencode(source.path.as_posix().lstrip("/"))
    name += b"\t" if b" " in name else b""
    yield from (b"--- a/%s\n" % name, b"+++ b/%s\n" % name)
    old, new = (
        re.findall(_LINE.encode(), text.encode(source.encoding))
        for text in (source.text, rewrite.text)
    )
    for hunk in LineMatcher(rewrite).get_grouped_opcodes():
        (_, start, _, new_start, _), (_, _, end, _, new_end) = hunk[0], hunk[-1]
        yield f"@@ -{_line_range(start, end)} +{_line_range(new_start, new_end)} @@\n".encode()
        for tag, start, end, new_start, new_end in hunk:
            lines = [(b" " if tag == "equal" else b"-") + line for line in old[start:end]]
            lines += [b"+" + line for line in new[new_start:new_end] if tag != "equal"]
            for line in lines:
                yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _line_range(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"


class LineMatcher(SequenceMatcher[str]):
    """Pairs a rewrite's old lines with its new ones. difflib alone would take quadratic time."""

    def __init__(self, rewrite: Rewrite) -> None:
        self.old, self.new = (
            re.findall(_LINE, text) for text in (rewrite.source.text, rewrite.text)
        )
        super().__init__(None, self.old, self.new)
        starts = [*accumulate(map(len, self.old), initial=0)]
        for shift in rewrite.shifts:
            starts = [*map(shift.forward, starts)]
        numbers = {start: at for at, start in enumerate(accumulate(map(len, self.new), initial=0))}
        # For each old line, the new one that starts where the edits have moved its start.
        self._moved_to = [numbers.get(start, -1) for start in starts]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        """The first line that no edit has touched, or else what difflib finds in these ranges."""
        for at in range(alo, ahi or 0):
            to = self._moved_to[at]
            if blo <= to < (bhi or 0) and self.old[at] == self.new[to]:
                return Match(at, to, 1)
        blocks = SequenceMatcher(None, self.old[alo:ahi], self.new[blo:bhi]).get_matching_blocks()
        for at, to, size in blocks:  # The next calls find these, and need not search again.
            self._moved_to[alo + at : alo + at + size] = range(blo + to, blo + to + size)
        return Match(alo + blocks[0].a, blo + blocks[0].b, blocks[0].size)
