"""Lint results of earlier calls. A cache that is damaged, read-only or in use elsewhere only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyflakes

from doccheck.atomic import replace_file
from doccheck.collect.modules import module_of
from doccheck.collect.source import UnreadableError, read_bytes
from doccheck.config import Settings
from doccheck.model import Cause, CauseKind, Edit, Finding, Fix, Span
from doccheck.version import VERSION

FOLDER = ".doccheck_cache"
_SETTINGS_KEPT = 8
_PACKAGE = Path(__file__).parent.parent
_FINDS_THINGS = ("codemods", "collect", "formats", "lint", "model", "compare", "syntax")
_PLAIN_FIELDS = ("message", "help", "rule", "owner", "is_cosmetic", "line", "column", "code")
# These cannot change a finding, so `check` shares the cache with `lint` whatever it is told about running.
_ONLY_FOR_RUNS_AND_REPORTS = frozenset(
    {
        "allow_empty",
        "baseline",
        "device",
        "emulate_gpu",
        "exclude",
        "import_docs",
        "isolation",
        "jobs",
        "memory_limit",
    }
    | {"allow_unmet", "output_format", "python", "ranks", "shard", "timeout", "use_venv"}
)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def write_cache_file(file: Path, data: bytes) -> None:
    """Writes a file of the cache, if that is possible."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.with_name(".gitignore").write_text("*\n")
        replace_file(file, data)


def write_checked(file: Path, value: object) -> None:
    """Writes JSON behind its digest, so that damage is noticed even where it leaves valid JSON."""
    data = json.dumps(value, separators=(",", ":")).encode()
    write_cache_file(file, f"{digest(data)}\n".encode() + data)


def read_checked(file: Path) -> dict[str, Any]:
    """What `write_checked` wrote, or nothing."""
    if os.path.isfile(file):
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            check, _, data = file.read_bytes().partition(b"\n")
            if check.decode() == digest(data):
                return dict(json.loads(data))
    return {}


def drop_oldest(files: Iterable[Path], kept: int) -> None:
    with contextlib.suppress(OSError):
        for old in sorted(files, key=os.path.getmtime)[:-kept]:
            old.unlink()


class LintCache:
    """One file for each combination of settings and version, with an entry for each source file.

    Args:
        plugin_files: The source of the plug-ins, whose rules may change.
        by_module: Whether every file's findings depend on its module's name. Otherwise only those of a file with a star
            import do, and on the folders in which that import is looked for.
    """

    def __init__(
        self, settings: Settings, plugin_files: Sequence[Path] = (), *, by_module: bool = False
    ) -> None:
        self._settings, self._by_module = settings, by_module
        self._file = (
            None
            if settings.no_cache
            else settings.root / FOLDER / f"lint-{_key(settings, plugin_files)}"
        )
        self._entries = self._read()
        self._added: dict[str, Any] = {}
        self._contents: dict[Path, str] = {}
        self._states: dict[str, str] = {}

    def get(self, path: Path, data: bytes) -> list[Finding] | None:
        """The findings in a file with this content, if nothing that they depend on has changed."""
        if self._file:
            self._contents[path] = digest(data)
            with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
                *depends, rows = self._entries[os.path.abspath(path)]
                if depends == self._depends(path, depends[1]):
                    return [_finding(path, *row) for row in rows]
        return None

    def put(self, path: Path, findings: Iterable[Finding], consulted: Iterable[str]) -> None:
        """Stores the findings in a file that `get` did not know. `consulted` are the other paths that they rest on."""
        if self._file:
            self._added[os.path.abspath(path)] = [
                *self._depends(path, consulted),
                [*map(_row, findings)],
            ]

    def _depends(self, path: Path, consulted: Iterable[str]) -> list[object]:
        states = {other: self._state(other) for other in consulted}
        return [
            self._contents[path],
            states,
            repr(module_of(path, self._settings)) if states or self._by_module else "",
        ]

    def save(self) -> None:
        if not self._file or not self._added:
            return
        # The file is read again, because several calls may run side by side, as they do under pre-commit.
        entries = {
            path: entry for path, entry in self._read().items() if os.path.exists(path)
        } | self._added
        write_checked(self._file, entries)
        drop_oldest(self._file.parent.glob("lint-*"), _SETTINGS_KEPT)

    def _read(self) -> dict[str, Any]:
        return read_checked(self._file) if self._file else {}

    def _state(self, path: str) -> str:
        """The digest of a file's content or of a folder's names; empty if there is neither."""
        if path not in self._states:
            try:
                names = (
                    sorted(set(os.listdir(path)) - {FOLDER, "__pycache__"})
                    if os.path.isdir(path)
                    else None
                )
                self._states[path] = digest(
                    read_bytes(Path(path)) if names is None else ascii(names).encode()
                )
            except (OSError, UnreadableError):
                self._states[path] = ""
        return self._states[path]


def _key(settings: Settings, plugin_files: Sequence[Path]) -> str:
    # An install from a checkout changes while its version stays, so its files count too.
    own = (file for name in _FINDS_THINGS for file in sorted((_PACKAGE / name).rglob("*.py")))
    code = [
        (file.name, file.stat().st_mtime_ns) for file in (*own, *filter(Path.exists, plugin_files))
    ]
    relevant = [
        (name, value)
        for name, value in vars(settings).items()
        if name not in _ONLY_FOR_RUNS_AND_REPORTS
    ]
    return digest(
        ascii((VERSION, code, sys.version, pyflakes.__version__, sys.path[1:], relevant)).encode()
    )


def _row(finding: Finding) -> list[object]:
    plain = [getattr(finding, name) for name in _PLAIN_FIELDS]
    cause = finding.cause and [*vars(finding.cause).values()]
    return [finding.span, finding.fix, finding.obstacle and _row(finding.obstacle), cause, *plain]


def _finding(path: Path, span: Any, fix: Any, obstacle: Any, cause: Any, *plain: Any) -> Finding:
    fix = fix and Fix(tuple(Edit(Span(*edited), text) for edited, text in fix[0]), fix[1])
    fields = dict(zip(_PLAIN_FIELDS, plain, strict=True))
    fields["cause"] = cause and Cause(CauseKind(cause[0]), *cause[1:])
    return Finding(
        Span(*span), fix=fix, obstacle=obstacle and _finding(path, *obstacle), path=path, **fields
    )
