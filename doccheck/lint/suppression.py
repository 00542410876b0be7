"""Comments that switch rules off, and how far each one reaches."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection

from doccheck.errors import did_you_mean
from doccheck.lint.code import Code
from doccheck.lint.rule import Finding
from doccheck.lint.subject import Subject
from doccheck.model import ParsedDocstring, Span
from doccheck.syntax.scanner import Scanner

_IGNORE = re.compile(r"doccheck:\s*ignore(?P<file>-file)?(?![\w-])(?:\s*\[(?P<names>[^]\n]*)\])?")
_NOQA = re.compile(r"#\s*noqa\b(?:\s*:\s*(?P<names>[\w-]+(?:\s*,\s*[\w-]+)*))?", re.IGNORECASE)
_OPENS_PAGE_COMMENT = re.compile(r"\s*(?:<!--|\.\.)\s*")
_UP_TO_CLOSING_QUOTES = re.compile(r".*(?:'''|\"\"\")")
_FLAKE8_CODES = {"F821": "undefined-name", "E999": "invalid-syntax", "TID251": "banned-api"}


class Suppressions:
    """Those of one file. `faults` are the names in them that belong to no rule."""

    def __init__(self, subject: Subject, known: Collection[str]) -> None:
        self._subject, self._known = subject, known
        self._by_line: dict[int, set[str]] = {}
        self._everywhere: set[str] = set()
        self.faults: list[Finding] = []
        for code in subject.examples:
            if code.mentions(("doccheck:", "noqa", "NOQA")):
                self._read_example(code)
        if "doccheck:" in subject.source.text:
            self._read_file()

    def cover(self, rule: str, line: int) -> bool:
        return rule in self._everywhere or rule in self._by_line.get(line, ())

    def _read_example(self, code: Code) -> None:
        """On a line of its own a comment holds to the end of the example, as a directive does; else for its step."""
        docstring = code.docstring
        for step, start, comment in code.comments:
            ignore = _IGNORE.search(comment)
            match = ignore or _NOQA.search(comment)
            if not match:
                continue
            names = self._names(match, docstring.offset(start + match.start()))
            stands_alone = not step.has_code and not comment[: match.start()].strip("# ")
            last = docstring.line_number(docstring.lines[step.want_rows.stop - 1].content_start)
            if ignore and ignore["file"]:
                self._everywhere |= names
            else:
                self._add(names, step.line, code.example.end_line if stands_alone else last)

    def _read_file(self) -> None:
        """Comments outside examples. There `noqa` is left to the linter of the code."""
        source = self._subject.source
        examples = [example for parsed in self._subject.parsed.docstrings for example in parsed.examples]
        in_examples = {line.line for example in examples for step in example.steps for line in step.code}
        for match in _IGNORE.finditer(source.text):
            line = source.line_at(match.start())
            before = source.text[source.line_starts[line - 1] : match.start()]
            if source.is_document:
                is_shown = self._subject.code_block_at(self._subject.docstrings[0], line - 1)
                is_comment = bool(_OPENS_PAGE_COMMENT.fullmatch(before)) and not is_shown
            else:
                code, closed = _UP_TO_CLOSING_QUOTES.subn("", before)
                is_comment = _ends_in_comment(code) and (closed > 0 or line not in in_examples)
            if not is_comment:
                continue
            names = self._names(match, match.start())
            if match["file"]:
                self._everywhere |= names
            else:
                self._add(names, *self._reach(line))

    def _reach(self, line: int) -> tuple[int, int]:
        """In a page, the block or paragraph below. In Python, the docstring that the line belongs to or opens."""
        source = self._subject.source
        if source.is_document:
            return line, self._end_of_block_below(line)
        docstrings = self._subject.docstrings
        at = bisect_left(docstrings, line, key=lambda parsed: self._lines_of(parsed)[1])
        first, last = self._lines_of(docstrings[at]) if at < len(docstrings) else (line, line)
        return (min(first, line), last) if first - 1 <= line else (line, line)

    def _lines_of(self, parsed: ParsedDocstring) -> tuple[int, int]:
        literals, source = parsed.docstring.literals, self._subject.source
        return source.line_at(literals[0].body.start), source.line_at(literals[-1].body.end)

    def _end_of_block_below(self, line: int) -> int:
        parsed = self._subject.docstrings[0]
        lines = parsed.docstring.lines
        row = next((row for row in range(line, len(lines)) if lines[row].text.strip()), line)
        at = bisect_left(parsed.blocks, row, key=lambda block: block.header)
        block = next((block for block in parsed.blocks[at : at + 1] if block.header == row), None)
        return (
            block.body.stop
            if block
            else next((n for n in range(row, len(lines)) if not lines[n].text.strip()), len(lines))
        )

    def _names(self, match: re.Match[str], offset: int) -> set[str]:
        if match["names"] is None:
            return set(self._known)
        names = {_FLAKE8_CODES.get(name, name) for name in match["names"].replace(",", " ").split()}
        for name in sorted(names.difference(self._known)):
            hint = did_you_mean(name, self._known)
            # A `noqa` may be meant for another tool.
            if match.re is _IGNORE or (hint and "-" in name):
                message = f"the suppression names no rule '{name}'{hint}"
                self.faults.append(Finding(Span(offset, offset + len(match[0])), message))
        return names

    def _add(self, names: set[str], first: int, last: int) -> None:
        for line in range(first, last + 1):
            self._by_line.setdefault(line, set()).update(names)


def _ends_in_comment(code: str) -> bool:
    """Whether a line so far opens a comment, rather than mentioning one in a string or in backticks."""
    return Scanner().feed(code) is not None and code.rstrip().endswith("#") and not code.rstrip().endswith("`#")
