"""The findings that a project has accepted for now. They are known by their text, never by line numbers."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.atomic import locked, replace_file
from doccheck.errors import UsageError
from doccheck.model import Diagnostic, Outcome, Status
from doccheck.settings import Settings

FORMAT_VERSION = 1
# Stands in the place of a rule's name for an example that does not pass.
_RUN = "run"
_PROMPT = re.compile(r"\s*(?:>>>|\.\.\.(?=\s))?")
_LONGEST_CODE = 160


class _Entry(NamedTuple):
    """`path` starts at the baseline's folder. `owner` is what the docstring documents, or an example of it."""

    path: str
    owner: str
    rule: str
    code: str


class Baseline:
    """The file that the `baseline` setting names. Without that setting it knows nothing.

    Args:
        writing: Whether `write` will be called. Then the file need not exist yet, but the setting must.
    """

    def __init__(self, settings: Settings, *, writing: bool = False) -> None:
        self._file = settings.baseline
        self._entries: Counter[_Entry] = Counter()
        self._relative = cache(self._relative_path)
        if self._file is None and writing:
            raise UsageError("--write-baseline needs a file: give --baseline FILE, or the `baseline` setting")
        if self._file and (not writing or os.path.lexists(self._file)):
            self._entries = _read(self._file)

    def split(self, diagnostics: Iterable[Diagnostic]) -> tuple[list[Diagnostic], list[Diagnostic]]:
        """The known diagnostics and the new ones. Of several that look alike, the later ones count as new."""
        left = self._entries.copy()
        known, new = [], []
        for diagnostic in diagnostics:
            entry = self._of_diagnostic(diagnostic) if left else None
            if entry and left[entry]:
                left[entry] -= 1
                known.append(diagnostic)
            else:
                new.append(diagnostic)
        return known, new

    def knows(self, outcome: Outcome) -> bool:
        """Whether this example was accepted as failing, and at this statement."""
        return bool(self._entries) and outcome.status.is_bad and self._of_outcome(outcome) in self._entries

    def write(
        self,
        *,
        diagnostics: Iterable[Diagnostic] = (),
        linted: Iterable[Path] = (),
        rules: Collection[str] = (),
        outcomes: Sequence[Outcome] = (),
    ) -> int:
        """Accepts today's findings, and returns how many the file now holds.

        Only what this call looked at is replaced: entries of `rules` in the `linted` files, and those of examples that
        ran. So `lint` keeps the entries of `run`, and a CPU job those of a GPU job. Entries of deleted files go.
        """
        assert self._file is not None
        paths = {self._relative(path) for path in linted}
        ran = {self._of_outcome(outcome)[:3] for outcome in outcomes if outcome.status is not Status.SKIPPED}
        entries = Counter(map(self._of_diagnostic, diagnostics))
        entries.update(self._of_outcome(outcome) for outcome in outcomes if outcome.status.is_bad)
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with locked(self._file):
                for entry, count in (_read(self._file) if self._file.exists() else {}).items():
                    looked_at = entry[:3] in ran or (entry.path in paths and entry.rule in rules)
                    if not looked_at and os.path.lexists(self._file.parent / entry.path):
                        entries.setdefault(entry, count)
                _write(self._file, entries)
        except OSError as error:
            raise UsageError(f"{self._file}: cannot be written: {error.strerror}") from None
        self._entries = entries
        return entries.total()

    def _relative_path(self, path: Path) -> str:
        assert self._file is not None
        try:
            return Path(os.path.relpath(path, self._file.parent)).as_posix()
        except ValueError:  # On another drive.
            return path.absolute().as_posix()

    def _of_diagnostic(self, diagnostic: Diagnostic) -> _Entry:
        return _Entry(self._relative(diagnostic.path), diagnostic.owner, diagnostic.rule, _bare(diagnostic.code))

    def _of_outcome(self, outcome: Outcome) -> _Entry:
        example = outcome.example
        name = example.id.rpartition("::")[2].removeprefix(example.module.name).lstrip(".")
        step = example.step_at(outcome.failure.line) if outcome.failure else None
        return _Entry(self._relative(example.path), name, _RUN, _bare(step.code[0].code) if step else "")


def _bare(line: str) -> str:
    """A line without what formatting changes: its prompt and its spacing."""
    return " ".join(_PROMPT.sub("", line, count=1).split())[:_LONGEST_CODE]


def _read(file: Path) -> Counter[_Entry]:
    try:
        content = file.read_bytes()
        data = json.loads(content) if content.strip() else {"version": FORMAT_VERSION, "findings": []}
    except FileNotFoundError:
        raise UsageError(f"{file}: no such baseline; --write-baseline makes it") from None
    except OSError as error:
        raise UsageError(f"{file}: cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = "it holds a merge conflict" if b"\n<<<<<<< " in content else error.msg
        raise UsageError(f"{file}:{error.lineno}: not a valid baseline: {cause}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{file}: not a valid baseline: it is not JSON") from None
    if not isinstance(data, dict) or not isinstance(data.get("findings"), list) or "version" not in data:
        raise UsageError(f"{file}: not a baseline: it has no 'version' or no 'findings'")
    if data["version"] != FORMAT_VERSION:
        raise UsageError(
            f"{file}: the baseline has format version {data['version']}; this doccheck reads {FORMAT_VERSION}"
        )
    entries: Counter[_Entry] = Counter()
    for number, item in enumerate(data["findings"], 1):
        fields = item if isinstance(item, dict) else {}
        count = fields.get("count", 1)
        if not all(isinstance(fields.get(key), str) for key in _Entry._fields) or type(count) is not int or count < 1:
            raise UsageError(
                f"{file}: finding {number} needs {', '.join(_Entry._fields)} as strings, and a count above 0"
            )
        entries[_Entry(*(fields[key] for key in _Entry._fields))] += count
    return entries


def _write(file: Path, entries: Counter[_Entry]) -> None:
    """One sorted entry a line, so that changes are easy to review and to merge."""
    items = (entry._asdict() | ({"count": count} if count > 1 else {}) for entry, count in sorted(entries.items()))
    lines = ",".join(f"\n  {json.dumps(item)}" for item in items)
    replace_file(file, f'{{"version": {FORMAT_VERSION}, "findings": [{lines}\n]}}\n'.encode())
