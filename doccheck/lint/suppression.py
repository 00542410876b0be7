"""Reads and writes the comments that switch rules off."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from doccheck.collect.directives import PREFIX
from doccheck.errors import did_you_mean
from doccheck.formats import format_of
from doccheck.formats.edits import insert_text
from doccheck.model import (
    BlockKind,
    CannotEditError,
    Edit,
    Example,
    Finding,
    ParsedDocstring,
    ParsedFile,
    Span,
)

_IGNORE = re.compile(r"doccheck:\s*ignore(?P<file>-file)?(?![\w-])(?:\s*\[(?P<names>[^]\n]*)\])?")
_NOQA = re.compile(r"#\s*noqa\b(?:\s*:\s*(?P<names>[\w-]+(?:\s*,\s*[\w-]+)*))?", re.IGNORECASE)
_FLAKE8_CODES = {"F821": "undefined-name", "E999": "invalid-syntax", "TID251": "banned-api"}


class Suppressions:
    """Those of one file. `faults` are the names in them that belong to no rule."""

    def __init__(
        self,
        parsed: ParsedFile,
        examples: Iterable[Example],
        rule_names: Collection[str],
        is_formatting: bool = False,
    ) -> None:
        self._rule_names, self._is_formatting = rule_names, is_formatting
        self._by_line: defaultdict[int, set[str]] = defaultdict(set)
        self._everywhere: set[str] = set()
        self.faults: list[Finding] = []
        for example in examples:
            self._read_example(example)
        if "doccheck:" in parsed.source.text:
            self._read_file(parsed)

    def cover(self, rule: str, line: int) -> bool:
        return rule in self._everywhere or rule in self._by_line.get(line, ())

    def _read_example(self, example: Example) -> None:
        """A comment holds for its step or, on a line of its own, to the end of the example."""
        docstring = example.docstring
        for step, start, comment in example.comments:
            if docstring and (match := _IGNORE.search(comment) or _NOQA.search(comment)):
                stands_alone = not step.has_code and not comment[: match.start()].strip("# ")
                last = (
                    example.end_line
                    if stands_alone
                    else docstring.file_lines[step.want_rows.stop - 1]
                )
                self._add(
                    match, docstring.offset(start + match.start()), range(step.line, last + 1)
                )

    def _read_file(self, parsed: ParsedFile) -> None:
        """Reads the comments outside examples. There `noqa` is left to the linter of the code."""
        in_examples = {offset for found in parsed.docstrings for offset in _offsets_in_code(found)}
        reach_of = format_of(parsed.source.path).reach_of_comment
        for match in _IGNORE.finditer(parsed.source.text):
            if match.start() not in in_examples and (lines := reach_of(parsed, match.start())):
                self._add(match, match.start(), lines)

    def _add(self, match: re.Match[str], offset: int, lines: range) -> None:
        names = self._names(match, offset)
        if match.groupdict().get("file"):
            self._everywhere |= names
        for line in lines:
            self._by_line[line] |= names

    def _names(self, match: re.Match[str], offset: int) -> set[str]:
        if match["names"] is None:
            # A bare `noqa` is mostly meant for another linter, so it does not stop formatting.
            return set() if self._is_formatting and match.re is _NOQA else set(self._rule_names)
        names = {_FLAKE8_CODES.get(name, name) for name in match["names"].replace(",", " ").split()}
        for name in sorted(names.difference(self._rule_names)):
            hint = did_you_mean(name, self._rule_names)
            # A name after `noqa` may be meant for another tool.
            if match.re is _IGNORE or (hint and "-" in name):
                message = f"the suppression names no rule '{name}'{hint}"
                self.faults.append(Finding(Span(offset, offset + len(match[0])), message))
        return names


def _offsets_in_code(parsed: ParsedDocstring) -> Iterator[int]:
    """Where the examples of a docstring spell a suppression, be it in a comment or a string."""
    steps = (step for example in parsed.examples for step in example.steps)
    for line in (line for step in steps for line in step.code):
        for match in _IGNORE.finditer(line.code):
            yield parsed.docstring.offset(line.start + match.start())


def suppressing_edits(parsed: ParsedFile, finding: Finding) -> Iterator[Edit]:
    """The edits that may each suppress a finding, from the narrowest to the widest."""
    source, line = parsed.source, finding.line
    comment = format_of(source.path).comment % f"doccheck: ignore[{finding.rule}]"
    for holder in parsed.docstrings:
        docstring = holder.docstring
        if not docstring.runs[0][1] <= finding.offset <= docstring.runs[-1][2]:
            continue
        with contextlib.suppress(CannotEditError):
            yield from _in_statement(holder, line, finding.rule)
        if not docstring.literals:
            # A notebook's rows are not the lines of its file, and it has no place for a comment.
            if len(docstring.lines) == len(source.line_starts):
                yield _above_block(holder, line, comment)
            return
        line = source.line_at(docstring.literals[-1].body.end)
    end = source.line_starts[line - 1] + len(source.line_text(line))
    yield Edit(Span(end, end), f"  {comment}")


def _in_statement(parsed: ParsedDocstring, line: int, rule: str) -> Iterator[Edit]:
    for step in (step for example in parsed.examples for step in example.steps):
        last = step.code[-1]
        # Other runners read a directive only if it is the whole of its comment.
        if step.line <= line <= last.line + len(step.want_rows) and not PREFIX.search(last.code):
            column, text = len(last.code.rstrip()), f"  # doccheck: ignore[{rule}]"
            if (present := _IGNORE.search(last.code)) and present["names"]:
                column, text = present.start("names"), f"{rule}, "
            yield from insert_text(parsed.docstring, last.start + column, text)


def _above_block(page: ParsedDocstring, line: int, comment: str) -> Edit:
    """Puts a comment above the block or paragraph that holds a line of a page."""
    source, block = page.docstring.source, page.code_block_at(line - 1)
    row = block.header if block else line - 1
    is_fence = block and block.kind is BlockKind.FENCE
    while not is_fence and row and page.docstring.lines[row - 1].text.strip():
        row -= 1
    start, text = source.line_starts[row], source.line_text(row + 1)
    margin = text[: len(text) - len(text.lstrip(" \t>" if is_fence else " \t"))]
    return Edit(Span(start, start), f"{margin}{comment}\n".replace("\n", source.line_end(start)))
