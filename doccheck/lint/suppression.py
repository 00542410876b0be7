"""Comments that switch rules off, and how far each one reaches."""

from __future__ import annotations

import re
from collections.abc import Sequence

from doccheck.errors import did_you_mean
from doccheck.formats import format_of
from doccheck.lint.choice import RuleChoice
from doccheck.lint.code import ExampleCode
from doccheck.model import Finding, ParsedFile, Span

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
