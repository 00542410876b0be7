"""Comments that switch rules off, and how far each one reaches."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from doccheck.collect.directives import PREFIX
from doccheck.errors import did_you_mean
from doccheck.formats import format_of
from doccheck.formats.edits import insert_text
from doccheck.lint.choice import RuleChoice
from doccheck.lint.code import ExampleCode
from doccheck.model import (
    BlockKind,
    CannotEditError,
    Edit,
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
        self, parsed: ParsedFile, examples: Sequence[ExampleCode], choice: RuleChoice
    ) -> None:
        self._known, self._formatting = choice.rules, choice.formatting
        self._by_line: dict[int, set[str]] = {}
        self._everywhere: set[str] = set()
        self.faults: list[Finding] = []
        for code in examples:
            if code.mentions(("doccheck:", "noqa", "NOQA")):
                self._read_example(code)
        if "doccheck:" in parsed.source.text:
            self._read_file(parsed)

    def cover(self, rule: str, line: int) -> bool:
        return rule in self._everywhere or rule in self._by_line.get(line, ())

    def _read_example(self, code: ExampleCode) -> None:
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

    def _read_file(self, parsed: ParsedFile) -> None:
        """Reads the comments outside examples. There `noqa` is left to the linter of the code."""
        in_examples = {
            one.docstring.offset(line.start + match.start())
            for one in parsed.docstrings
            for line in (
                line for example in one.examples for step in example.steps for line in step.code
            )
            for match in _IGNORE.finditer(line.code)
        }
        for match in (
            match
            for match in _IGNORE.finditer(parsed.source.text)
            if match.start() not in in_examples
        ):
            if lines := format_of(parsed.source.path).reach_of_comment(parsed, match.start()):
                names = self._names(match, match.start())
                if match["file"]:
                    self._everywhere |= names
                else:
                    self._add(names, lines[0], lines[-1])

    def _names(self, match: re.Match[str], offset: int) -> set[str]:
        if match["names"] is None:
            # A bare `noqa` is mostly meant for another linter, so it does not keep a statement from being formatted.
            return set() if self._formatting and match.re is _NOQA else set(self._known)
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


def suppressing_edits(parsed: ParsedFile, finding: Finding) -> Iterator[Edit]:
    """The edits that may each suppress a finding, from the narrowest to the widest."""
    source, words = parsed.source, f"doccheck: ignore[{finding.rule}]"
    comment, line = format_of(source.path).comment % words, finding.line
    for holder in parsed.docstrings:
        docstring = holder.docstring
        if not docstring.runs[0][1] <= finding.offset <= docstring.runs[-1][2]:
            continue
        with contextlib.suppress(CannotEditError):
            yield from _in_statement(holder, line, finding.rule)
        if not docstring.literals:
            yield _above_block(holder, line, comment)
            return
        line = source.line_at(docstring.literals[-1].body.end)
    end = source.line_starts[line - 1] + len(source.line_text(line))
    yield Edit(Span(end, end), f"  {comment}")


def _in_statement(parsed: ParsedDocstring, number: int, rule: str) -> Iterator[Edit]:
    docstring = parsed.docstring
    for step in (step for example in parsed.examples for step in example.steps):
        last = step.code[-1]
        if step.line <= number <= last.line + len(step.want_rows):
            # Other runners read a directive only if it is the whole of its comment.
            if last.code.strip() and not PREFIX.search(last.code):
                end = last.start + len(last.code.rstrip())
                if listed := re.search(r"doccheck:\s*ignore\s*\[", last.code):
                    yield from insert_text(docstring, last.start + listed.end(), f"{rule}, ")
                else:
                    yield from insert_text(docstring, end, f"  # doccheck: ignore[{rule}]")
            return


def _above_block(page: ParsedDocstring, number: int, comment: str) -> Edit:
    """Puts a comment above the block or paragraph that holds a line of a page."""
    source, lines, row = page.docstring.source, page.docstring.lines, number - 1
    if block := page.code_block_at(row):
        row = block.header
    is_fence = block and block.kind is BlockKind.FENCE
    while not is_fence and row and lines[row - 1].text.strip():
        row -= 1
    start, text = source.line_starts[row], source.line_text(row + 1)
    margin = text[: len(text) - len(text.lstrip(" \t>" if is_fence else " \t"))]
    return Edit(Span(start, start), f"{margin}{comment}\n".replace("\n", source.line_end(start)))
