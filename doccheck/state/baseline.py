"""The findings and failures that a project has accepted, known by their text and not their line."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.atomic import locked, replace_file
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Finding, Outcome, Status
from doccheck.state.report import (
    FORMAT_VERSION,
    ExampleRecord,
    FailureRecord,
    bare,
    parse_document,
    read_bytes,
)

# This stands in the place of a rule's name in the entry for an example's failure.
_RUN = "run"
# The rule of the gate's findings, which are about examples that ran in no job.
UNRUN_RULE = "unrun-example"


class Entry(NamedTuple):
    """One accepted finding or failure.

    Attributes:
        path: It starts at the baseline's folder.
        owner: What the docstring documents, or an example of it.
        failure: How the statement fails. Without this, it may fail in any way.
        repeat: How many statements with the same first line stand above it in its example.
    """

    path: str
    owner: str
    rule: str
    code: str
    failure: str = ""
    repeat: int = 0


_DEFAULTS = {**Entry._field_defaults, "count": 1}


class Baseline:
    """The file that the `baseline` setting names. Without that setting it knows nothing.

    It is shown all that a call looks at, and can then tell what is out of date or replace it.

    Attributes:
        writing: Whether to accept whatever it is shown. Then the file need not exist yet.
        known: How many of the findings that it was shown it has accepted.
    """

    def __init__(self, settings: Settings, *, writing: bool = False) -> None:
        self.file, self.writing = settings.baseline, writing
        if self.file is None and writing:
            raise UsageError(
                "--write-baseline needs a file: give --baseline FILE, or the `baseline` setting"
            )
        if self.file and not (writing or self.file.exists()):
            raise UsageError(f"{self.file}: no such baseline; --write-baseline makes it")
        self.known = 0
        self._entries = _read(self.file) if self.file else Counter()
        self._relative = cache(self._relative_path)
        self._seen: Counter[Entry] = Counter()
        # For each rule, the files that it was applied to as a whole.
        self._linted: dict[str, frozenset[str]] = {}
        # For each example that ran or was gated, by its path, owner and rule: the statements that
        # did not run, of which nothing new is known.
        self._examined: dict[tuple[str, str, str], set[str]] = {}
        # The examples that fail in a report that is too old to say where.
        self._unplaced: set[tuple[str, str, str]] = set()

    def new_findings(
        self,
        findings: Iterable[Finding],
        linted: Iterable[Path] = (),
        rules: Collection[str] = (),
        *,
        unshown: Iterable[Finding] = (),
        gated: Iterable[ExampleRecord] = (),
    ) -> list[Finding]:
        """The findings that it does not hold. Of several that look alike, the later are new.

        Args:
            linted: The files that were checked as a whole, with `rules`.
            unshown: Findings that this command does not report. They only keep their entries.
            gated: The examples that the gate has looked at.
        """
        if self.file is None:
            return list(findings)
        self._linted |= dict.fromkeys(rules, frozenset(map(self._relative, linted)))
        self._examined |= {self._key(example, UNRUN_RULE): set() for example in gated}
        new = []
        for finding in findings:
            entry = self._entry_of(finding)
            self._seen[entry] += 1
            if self.writing or self._seen[entry] <= self._entries[entry]:
                self.known += 1
            else:
                new.append(finding)
        self._seen.update(Counter(map(self._entry_of, unshown)) & (self._entries - self._seen))
        return new

    def judged(self, outcome: Outcome) -> Outcome:
        """The same verdict, with the failures marked that the baseline accepts."""
        if self.file is None or outcome.status is Status.SKIPPED:
            return outcome
        key = self._key(outcome.example, _RUN)
        unrun = filter(None, map(outcome.example.step_at, outcome.unrun_lines))
        self._examined[key] = {bare(step.code[0].code) for step in unrun}
        failures = self._marked(key, FailureRecord.all_of(outcome))
        return outcome.with_failures(failures) if failures else outcome

    def recorded(self, example: ExampleRecord) -> ExampleRecord:
        """The same for a verdict from a job's report. What that job accepted stays accepted."""
        if self.file is None or example.status is Status.SKIPPED:
            return example
        key = self._key(example, _RUN)
        if any(failure.statement is None for failure in example.failures):
            self._unplaced.add(key)
            return example
        # A report lacks the text of what did not run, so only a whole run can outdate an entry.
        if not example.unrun_lines:
            self._examined[key] = set()
        return replace(example, failures=self._marked(key, example.failures))

    def _marked(
        self, key: tuple[str, str, str], failures: Iterable[FailureRecord]
    ) -> tuple[FailureRecord, ...]:
        marked, statements = [], set()
        for failure in failures:
            way = f"{failure.status.value} {failure.kind}".strip()
            entry = Entry(*key, failure.statement or "", way, failure.repeat)
            # An entry without `failure` stands for the first failure at a statement with its text.
            general = Entry(*entry[:4])
            if general in self._entries and general not in statements and not self.writing:
                entry = general
            statements.add(general)
            self._seen[entry] = 1  # Several jobs can report the same failure.
            is_accepted = failure.baselined or self.writing or entry in self._entries
            marked.append(replace(failure, baselined=is_accepted))
        return tuple(marked)

    def out_of_date(self) -> list[Entry]:
        """The entries for what was looked at and no longer fails in that way."""
        return sorted(entry for entry in self._entries - self._seen if self._was_looked_at(entry))

    def write(self) -> int:
        """Accepts what it has been shown, and returns how many entries the file now holds.

        Only what this call looked at is replaced. So `lint` keeps the entries of `run`, and a CPU
        job those of a GPU job. The entries of deleted files go.
        """
        assert self.file is not None
        entries = self._seen.copy()
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.file):
                # Another call may have written the file since it was read.
                for entry, count in _read(self.file).items():
                    is_gone = not os.path.lexists(self.file.parent / entry.path)
                    if not (is_gone or self._was_looked_at(entry)):
                        entries.setdefault(entry, count)
                replace_file(self.file, _render(entries))
        except OSError as error:
            raise UsageError(f"{self.file}: cannot be written: {error.strerror}") from None
        return entries.total()

    def _was_looked_at(self, entry: Entry) -> bool:
        key = entry.path, entry.owner, entry.rule
        if key in self._examined and key not in self._unplaced:
            return entry.code not in self._examined[key]
        return entry.path in self._linted.get(entry.rule, ())

    def _key(self, example: Example | ExampleRecord, rule: str) -> tuple[str, str, str]:
        return self._relative(Path(example.path)), example.short_name, rule

    def _relative_path(self, path: Path) -> str:
        assert self.file is not None
        try:
            return Path(os.path.relpath(path, self.file.parent)).as_posix()
        except ValueError:  # The file is on another drive.
            return path.absolute().as_posix()

    def _entry_of(self, finding: Finding) -> Entry:
        return Entry(self._relative(finding.path), finding.owner, finding.rule, bare(finding.code))


def _read(file: Path) -> Counter[Entry]:
    """A file that is missing or empty holds no entries."""
    content = read_bytes(file) if os.path.lexists(file) else b""
    entries: Counter[Entry] = Counter()
    if not content.strip():
        return entries
    data = parse_document(content, str(file), "baseline", "findings")
    for number, item in enumerate(data["findings"], 1):
        fields = _DEFAULTS | (item if isinstance(item, dict) else {})
        values = [fields.get(key) for key in (*Entry._fields, "count")]
        if [type(value) for value in values] != [str] * 5 + [int] * 2 or fields["count"] < 1:
            needs = "path, owner, rule, code as strings, and a count above 0"
            raise UsageError(f"{file}: finding {number} needs {needs}")
        entries[Entry._make(values[:-1])] += fields["count"]
    return entries


def _render(entries: Counter[Entry]) -> bytes:
    """One sorted entry a line, so that changes are easy to review and to merge."""
    lines = []
    for entry, count in sorted(entries.items()):
        fields = {**entry._asdict(), "count": count}
        shown = {key: value for key, value in fields.items() if value != _DEFAULTS.get(key)}
        lines.append(f"\n  {json.dumps(shown)}")
    return f'{{"version": {FORMAT_VERSION}, "findings": [{",".join(lines)}\n]}}\n'.encode()
