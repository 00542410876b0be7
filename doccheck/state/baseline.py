"""The findings and failures that a project has accepted. They are known by their text, never by line numbers."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.atomic import locked, replace_file
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Finding, Outcome, Status
from doccheck.state.gate import UNRUN_RULE
from doccheck.state.report import ExampleRecord, FailureRecord, bare

FORMAT_VERSION = 1
# This stands in the place of a rule's name in the entry for an example's failure.
RUN = "run"


class Entry(NamedTuple):
    """One accepted finding or failure.

    Attributes:
        path: It starts at the baseline's folder.
        owner: What the docstring documents, or an example of it.
        failure: How the statement fails. An entry without this accepts an example that fails first at that statement.
        repeat: How many statements with the same first line stand above it in its example.
    """

    path: str
    owner: str
    rule: str
    code: str
    failure: str = ""
    repeat: int = 0


class Baseline:
    """The file that the `baseline` setting names. Without that setting it knows nothing.

    It is shown all that a call looks at, and can then tell what is out of date or replace it.

    Args:
        writing: Whether to accept whatever it is shown. Then the file need not exist yet, but the setting must.
    """

    def __init__(self, settings: Settings, *, writing: bool = False) -> None:
        self.file, self.writing = settings.baseline, writing
        if self.file is None and writing:
            raise UsageError(
                "--write-baseline needs a file: give --baseline FILE, or the `baseline` setting"
            )
        self._entries = (
            _read(self.file)
            if self.file and (not writing or os.path.lexists(self.file))
            else Counter()
        )
        self._relative = cache(self._relative_path)
        self._seen: Counter[Entry] = Counter()
        self._linted: set[str] = set()
        self._rules: set[str] = set()
        # For each example that ran, the statements that did not, of which nothing new is known.
        self._ran: dict[tuple[str, str], set[str]] = {}
        self._gated: set[tuple[str, str]] = set()
        self._untold: set[tuple[str, str]] = (
            set()
        )  # The examples that fail in a report too old to say where.

    def sort_out(
        self,
        findings: Iterable[Finding],
        linted: Iterable[Path],
        rules: Collection[str],
        unshown: Iterable[Finding] = (),
    ) -> tuple[list[Finding], list[Finding]]:
        """The known findings and the new ones. Of several that look alike, the later ones count as new.

        Args:
            linted: The files that were checked as a whole, with `rules`.
            unshown: Findings that this command does not report. Their entries stay, but none is added.
        """
        if self.file is None:
            return [], list(findings)
        self._linted.update(map(self._relative, linted))
        self._rules.update(rules)
        known, new = list[Finding](), list[Finding]()
        for finding in findings:
            entry = self._of_finding(finding)
            self._seen[entry] += 1
            (known if self.writing or self._seen[entry] <= self._entries[entry] else new).append(
                finding
            )
        self._seen.update(Counter(map(self._of_finding, unshown)) & (self._entries - self._seen))
        return known, new

    def sort_out_unrun(
        self, findings: Iterable[Finding], examples: Iterable[ExampleRecord]
    ) -> tuple[list[Finding], list[Finding]]:
        """The same for the findings of the gate, which has looked at these examples."""
        if self.file:
            self._gated.update((self._relative(Path(one.path)), one.short_name) for one in examples)
        return self.sort_out(findings, (), ())

    def judged(self, outcome: Outcome) -> Outcome:
        """The same verdict, with the failures marked that the baseline accepts."""
        if self.file is None or outcome.status is Status.SKIPPED:
            return outcome
        example = outcome.example
        owner = self._relative(example.path), example.short_name
        unrun = (step for line in outcome.unrun_lines if (step := example.step_at(line)))
        self._ran[owner] = {bare(step.code[0].code) for step in unrun}
        if not outcome.failure:
            return outcome
        marks = self._accepts(owner, FailureRecord.all_of(outcome))
        return outcome.with_failures(
            [
                replace(one, baselined=mark)
                for one, mark in zip(outcome.failures, marks, strict=True)
            ]
        )

    def recorded(self, example: ExampleRecord) -> ExampleRecord:
        """The same for a verdict from a job's report. What that job's own baseline accepted stays accepted."""
        is_told = all(failure.statement is not None for failure in example.failures)
        if self.file is None or example.status is Status.SKIPPED:
            return example
        owner = self._relative(Path(example.path)), example.short_name
        # A report does not spell out the statements that did not run, so only a whole run can outdate an entry.
        if is_told and not example.unrun_lines:
            self._ran[owner] = set()
        elif not is_told:
            self._untold.add(owner)
        if not (example.failures and is_told):
            return example
        marks = zip(example.failures, self._accepts(owner, example.failures), strict=True)
        return replace(
            example,
            failures=tuple(replace(one, baselined=one.baselined or mark) for one, mark in marks),
        )

    def _accepts(self, owner: tuple[str, str], failures: Sequence[FailureRecord]) -> list[bool]:
        entries = [
            Entry(
                *owner,
                RUN,
                one.statement or "",
                f"{one.status.value} {one.kind}".strip(),
                one.repeat,
            )
            for one in failures
        ]
        # The first release recorded only an example's first failure, and not what kind it was.
        as_released = Entry(*entries[0][:4])
        is_released = as_released in self._entries and not self.writing
        for entry in [as_released] if is_released else entries:
            self._seen[entry] = 1  # Several jobs can report the same failure.
        return [self.writing or is_released or entry in self._entries for entry in entries]

    def out_of_date(self) -> list[Entry]:
        """The entries for what was looked at and no longer fails in that way."""
        return sorted(entry for entry in self._entries - self._seen if self._was_looked_at(entry))

    def write(self) -> int:
        """Accepts what it has been shown, and returns how many entries the file now holds.

        Only what this call looked at is replaced. So `lint` keeps the entries of `run`, and a CPU job those of a GPU
        job. The entries of deleted files go.
        """
        assert self.file is not None
        entries = self._seen.copy()
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.file):
                # Another call may have written the file since it was read.
                for entry, count in (_read(self.file) if self.file.exists() else Counter()).items():
                    if not self._was_looked_at(entry) and os.path.lexists(
                        self.file.parent / entry.path
                    ):
                        entries.setdefault(entry, count)
                replace_file(self.file, _render(entries))
        except OSError as error:
            raise UsageError(f"{self.file}: cannot be written: {error.strerror}") from None
        return entries.total()

    def _was_looked_at(self, entry: Entry) -> bool:
        if entry.rule == UNRUN_RULE:
            return entry[:2] in self._gated
        if entry.rule != RUN:
            return entry.path in self._linted and entry.rule in self._rules
        owner = entry.path, entry.owner
        return (
            owner in self._ran and owner not in self._untold and entry.code not in self._ran[owner]
        )

    def _relative_path(self, path: Path) -> str:
        assert self.file is not None
        try:
            return Path(os.path.relpath(path, self.file.parent)).as_posix()
        except ValueError:  # The file is on another drive.
            return path.absolute().as_posix()

    def _of_finding(self, finding: Finding) -> Entry:
        return Entry(self._relative(finding.path), finding.owner, finding.rule, bare(finding.code))


def _read(file: Path) -> Counter[Entry]:
    try:
        content = file.read_bytes()
        data = (
            json.loads(content) if content.strip() else {"version": FORMAT_VERSION, "findings": []}
        )
    except FileNotFoundError:
        raise UsageError(f"{file}: no such baseline; --write-baseline makes it") from None
    except OSError as error:
        raise UsageError(f"{file}: cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = "it holds a merge conflict" if b"\n<<<<<<< " in content else error.msg
        raise UsageError(f"{file}:{error.lineno}: not a valid baseline: {cause}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{file}: not a valid baseline: it is not JSON") from None
    if (
        not isinstance(data, dict)
        or not isinstance(data.get("findings"), list)
        or "version" not in data
    ):
        raise UsageError(f"{file}: not a baseline: it has no 'version' or no 'findings'")
    if data["version"] != FORMAT_VERSION:
        raise UsageError(
            f"{file}: the baseline has format version {data['version']}; this doccheck reads {FORMAT_VERSION}"
        )
    entries: Counter[Entry] = Counter()
    for number, item in enumerate(data["findings"], 1):
        fields = {**Entry._field_defaults, "count": 1, **(item if isinstance(item, dict) else {})}
        values = [fields.get(key) for key in (*Entry._fields, "count")]
        if [type(value) for value in values] != [str] * 5 + [int] * 2 or fields["count"] < 1:
            raise UsageError(
                f"{file}: finding {number} needs path, owner, rule, code as strings, and a count above 0"
            )
        entries[Entry._make(values[:-1])] += fields["count"]
    return entries


def _render(entries: Counter[Entry]) -> bytes:
    """One sorted entry a line, so that changes are easy to review and to merge."""
    lines, defaults = [], {**Entry._field_defaults, "count": 1}
    for entry, count in sorted(entries.items()):
        fields = {**entry._asdict(), "count": count}
        lines.append(
            f"\n  {json.dumps({key: value for key, value in fields.items() if value != defaults.get(key)})}"
        )
    return f'{{"version": {FORMAT_VERSION}, "findings": [{",".join(lines)}\n]}}\n'.encode()
