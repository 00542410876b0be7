"""One version of an open file: its findings, the edits to offer, and the runs of its examples."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from doccheck.changed.fingerprints import Change, fingerprint
from doccheck.collect.files import UnreadableError, read_bytes, with_text
from doccheck.commands import Judged, Request, Rewritten, reading, running, updating
from doccheck.commands.project import Project, SettingsOf, unsaved_project
from doccheck.errors import UsageError
from doccheck.fix.draft import fix_all
from doccheck.lint.file import CheckedFile, ExampleCode
from doccheck.lint.linter import Linter
from doccheck.lint.namespace import ALWAYS_DEFINED
from doccheck.lint.rule import Rule
from doccheck.lint.suppression import suppressing_edits
from doccheck.model import Example, Failure, Finding, Outcome, ParsedFile, Rewrite, SourceFile, Span
from doccheck.report.rewrites import LineMatcher
from doccheck.state.baseline import Baseline

# Each fix is tried before it is offered, and a selection can hold hundreds of findings.
_MOST_FINDINGS_FIXED = 5


class Document:
    """A file's text, linted. Nothing is imported until `run` is called.

    Attributes:
        project: The file with its settings. None if those are faulty, or leave nothing to check.
        findings: What `lint` would report, and what kept it from reporting.
    """

    def __init__(
        self, path: Path, text: str, settings_of: SettingsOf, codec: PositionCodec
    ) -> None:
        # Some editors send the byte-order mark along, and count it in the first line.
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        text = text.removeprefix(self._mark)
        self.source, self._codec = SourceFile(path, text), codec
        self.project: Project | None = None
        self.parsed: ParsedFile | None = None
        self.findings: list[Finding] = []
        try:
            project = unsaved_project(path, text, settings_of)
            rules = {name: _guarded(rule) for name, rule in project.registry.rules.items()}
            self._linter = Linter(project.settings, rules)
            if project.targets and (parsed := self._linter.collect(project.targets[0])):
                found = filter(self._linter.reports, self._linter.apply(parsed).findings)
                self.findings = Baseline(project.settings).new_findings(found)
                self.project, self.parsed = project, parsed
        except UsageError as error:
            self.findings = [Finding.at(0, "settings", f"doccheck cannot check this file: {error}")]

    @cached_property
    def examples(self) -> dict[str, Example]:
        """Its examples by their ids."""
        docstrings = self.parsed.docstrings if self.parsed else ()
        documentation = (parsed for parsed in docstrings if parsed.docstring.is_documentation)
        return {example.id: example for parsed in documentation for example in parsed.examples}

    def range(self, span: Span) -> types.Range:
        return types.Range(self._position(span.start), self._position(span.end))

    def line_range(self, line: int) -> types.Range:
        """The text of a line, which is counted from 1, without the white space around it."""
        line = min(max(line, 1), len(self.source.line_starts))
        start, text = self.source.line_starts[line - 1], self.source.line_text(line).rstrip()
        return self.range(Span(start + len(text) - len(text.lstrip()), start + len(text)))

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        severity = types.DiagnosticSeverity
        return types.Diagnostic(
            self.range(finding.span),
            f"{finding.message}\nhelp: {finding.help}" if finding.help else finding.message,
            severity.Information if finding.is_cosmetic else severity.Warning,
            code=finding.rule,
            source="doccheck",
        )

    def failures(self, example: Example, outcome: Outcome) -> Iterator[types.Diagnostic]:
        """A finding for each failure of an earlier run, at the line where its statement now is."""
        severity = types.DiagnosticSeverity
        for failure in outcome.failures if is_current(outcome, example) else ():
            yield types.Diagnostic(
                self.line_range(failure.line + example.line - outcome.example.line),
                _message(failure),
                severity.Information if failure.baselined else severity.Error,
                code=failure.status.value,
                source="doccheck",
            )

    def run(self, example: Example, *, update: bool) -> tuple[Outcome, Rewrite | None]:
        """Runs an example as the editor has it. With `update`, also gives the file's new text."""
        assert self.project
        _check_saved(example)
        settings = replace(self.project.settings, shard=None)
        target, rewrite = self.project.targets[0]._replace(only=(example.id,)), None
        if update:
            events = updating.update(Project(settings, [target]), Request(write=False))
            for rewrite in [event.rewrite for event in events if isinstance(event, Rewritten)]:
                # The verdict to show is the one on the new text.
                target = target._replace(content=rewrite.text)
        events = running.run(Project(settings, [target]), Request())
        outcomes = [event.outcome for event in events if isinstance(event, Judged)]
        if not outcomes:
            raise UsageError(f"{example.id} was not run")
        return outcomes[-1], rewrite

    def formatting(self) -> list[types.TextEdit]:
        return self.edits(reading.fixed_text(self.project, formatting=True)) if self.project else []

    def edits(self, rewrite: Rewrite | None) -> list[types.TextEdit]:
        """Replaces only the lines that differ, so that the cursor and the marks stay in place."""
        if not (rewrite and rewrite.changed):
            return []
        matcher, edits = LineMatcher(rewrite), []
        starts = [0, *accumulate(map(len, matcher.old))]
        for kind, first, end, new_first, new_end in matcher.get_opcodes():
            if kind != "equal":
                replaced = self.range(Span(starts[first], starts[end]))
                edits.append(types.TextEdit(replaced, "".join(matcher.new[new_first:new_end])))
        return edits

    def quick_fixes(self, uri: str, where: types.Range) -> Iterator[types.CodeAction]:
        """For each finding that touches a range, its fix and then its suppression."""
        touched = [found for found in self.findings if _touch(self.range(found.span), where)]
        if not (touched and self.project and self.parsed):
            return
        wanted = {(found.span, found.rule) for found in touched[:_MOST_FINDINGS_FIXED]}
        for finding in self._linter.findings(self.parsed):
            if (finding.span, finding.rule) not in wanted:
                continue
            is_safe = finding.is_fixable(unsafe=False)
            offers = {
                f"Fix{'' if is_safe else ' (unsafe)'}: {finding.message}": self._fix(finding),
                f"Suppress {finding.rule} here": self._suppression(finding),
            }
            for title, edits in offers.items():
                if edits:
                    yield types.CodeAction(
                        title,
                        types.CodeActionKind.QuickFix,
                        [self.diagnostic(finding)],
                        is_preferred=is_safe and title.startswith("Fix"),
                        edit=types.WorkspaceEdit(changes={uri: edits}),
                    )

    def _fix(self, finding: Finding) -> list[types.TextEdit]:
        """The edits of one fix, if they pass the checks that guard every rewrite."""
        assert self.project and self.parsed

        def find(parsed: ParsedFile) -> list[Finding]:
            return [finding] if parsed is self.parsed else []

        return self.edits(fix_all(self.parsed, find, self.project.settings, unsafe=True).rewrite())

    def _suppression(self, finding: Finding) -> list[types.TextEdit]:
        """The narrowest comment that makes the finding go away and leaves the examples alone."""
        assert self.project and self.parsed
        before = Counter(found.rule for found in self._linter.apply(self.parsed).findings)
        for (start, end), comment in suppressing_edits(self.parsed, finding):
            text = self.source.text[:start] + comment + self.source.text[end:]
            parsed = with_text(self.parsed, text, self.project.settings)
            after = Counter(found.rule for found in self._linter.apply(parsed).findings)
            if after < before and len(parsed.examples) == len(self.parsed.examples):
                return [types.TextEdit(self.range(Span(start, end)), comment)]
        return []

    def _position(self, offset: int) -> types.Position:
        line, column = self.source.position(min(offset, len(self.source.text)))
        start = self.source.line_starts[line - 1]
        head = (self._mark if line == 1 else "") + self.source.text[start : start + column - 1]
        return types.Position(line - 1, self._codec.client_num_units(head))


def _touch(first: types.Range, second: types.Range) -> bool:
    return bool(first.start <= second.end and second.start <= first.end)


def _guarded(rule: Rule) -> Rule:
    """A rule that cannot do its work says so in a finding, and the other rules go on."""

    def check(file: CheckedFile) -> list[Finding]:
        try:
            return list(rule.check(file))
        except UsageError as error:
            return [Finding(Span(0, 0), f"the rule {rule.name} failed: {error}")]

    return rule._replace(check=check)


def _check_saved(example: Example) -> None:
    """Python imports the module from disk, so a verdict must not seem to be about newer code."""
    if not example.module.is_importable:
        return
    try:
        saved = read_bytes(example.path)
    except UnreadableError:
        raise UsageError(f"save {example.path.name} first: its examples import it") from None
    old, new = fingerprint(saved), fingerprint(example.source.text)
    differs = old.change_to(new) is Change.CODE if old and new else old != new
    if differs and _may_use_project(example):
        raise UsageError(f"save {example.path.name} first: its code has changed")


def _may_use_project(example: Example) -> bool:
    assert example.docstring
    code = ExampleCode(example, example.docstring)
    read = {name for statement in code.statements for name in statement.snippet.reads}
    imported = {name.partition(".")[0] for name in code.imports.values()}
    return bool(read - code.bound_names - ALWAYS_DEFINED or imported - sys.stdlib_module_names)


def is_current(outcome: Outcome, example: Example) -> bool:
    """Whether an example still reads as it did when it got this verdict. It may have moved."""
    return _lines_of(outcome.example) == _lines_of(example)


def _lines_of(example: Example) -> list[str]:
    return [example.source.line_text(line) for line in range(example.line, example.end_line + 1)]


def _message(failure: Failure) -> str:
    parts = [failure.reason]
    if failure.want is not None and failure.got is not None:
        for title, text in (("expected", failure.want), ("got", failure.got)):
            parts.append(f"{title}:\n{text}" if text.strip() else f"{title}: nothing")
    parts += [failure.traceback, failure.stderr, failure.hint and f"hint: {failure.hint}"]
    return "\n".join(part.rstrip("\n") for part in parts if part)
