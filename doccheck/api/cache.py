"""Lint results of earlier calls. A cache that is damaged, read-only or in use elsewhere only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyflakes

from doccheck.atomic import replace_file
from doccheck.collect.source import UnreadableError, read_bytes
from doccheck.model import Diagnostic, Edit, Fix, Span
from doccheck.settings import Settings
from doccheck.version import VERSION

FOLDER = ".doccheck_cache"
_SETTINGS_KEPT = 8
_PACKAGE = Path(__file__).parent.parent


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def write_cache_file(file: Path, data: bytes) -> None:
    """Failing is no error."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.with_name(".gitignore").write_text("*\n")
        replace_file(file, data)


class LintCache:
    """One file for each combination of settings and version, with an entry for each source file."""

    def __init__(self, settings: Settings) -> None:
        self._file = None if settings.no_cache else settings.root / FOLDER / f"lint-{_key(settings)}"
        self._entries = self._read()
        self._added: dict[str, Any] = {}
        self._states: dict[str, str] = {}

    @property
    def is_on(self) -> bool:
        return self._file is not None

    def get(self, path: Path, content: str) -> list[Diagnostic] | None:
        """The diagnostics of the file whose content has this digest, if neither it nor what it consulted changed."""
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            known, consulted, rows = self._entries[os.path.abspath(path)]
            if known == content and all(self._state(other) == state for other, state in consulted.items()):
                return [_diagnostic(path, *row) for row in rows]
        return None

    def put(self, path: Path, content: str, diagnostics: Iterable[Diagnostic], consulted: Iterable[str]) -> None:
        if self._file:
            rows = [[*(value for name, value in vars(one).items() if name != "path")] for one in diagnostics]
            self._added[os.path.abspath(path)] = [content, {other: self._state(other) for other in consulted}, rows]

    def save(self) -> None:
        if not self._file or not self._added:
            return
        # Read again: pre-commit, for one, runs several calls side by side.
        entries = {path: entry for path, entry in self._read().items() if os.path.exists(path)} | self._added
        data = json.dumps(entries, separators=(",", ":")).encode()
        write_cache_file(self._file, f"{digest(data)}\n".encode() + data)
        with contextlib.suppress(OSError):
            for old in sorted(self._file.parent.glob("lint-*"), key=os.path.getmtime)[:-_SETTINGS_KEPT]:
                old.unlink()

    def _read(self) -> dict[str, Any]:
        if self._file and os.path.isfile(self._file):
            with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
                check, _, data = self._file.read_bytes().partition(b"\n")
                if check.decode() == digest(data):
                    return dict(json.loads(data))
        return {}

    def _state(self, path: str) -> str:
        """The digest of a file's content or of a folder's names; empty if there is neither."""
        if path not in self._states:
            try:
                names = sorted(set(os.listdir(path)) - {FOLDER, "__pycache__"}) if os.path.isdir(path) else None
                self._states[path] = digest(read_bytes(Path(path)) if names is None else ascii(names).encode())
            except (OSError, UnreadableError):
                self._states[path] = ""
        return self._states[path]


def _key(settings: Settings) -> str:
    # An install from a checkout changes while its version stays, so its files count too.
    folders = (_PACKAGE / name for name in ("collect", "lint", "lint/rules", "model"))
    code = [(file.name, file.stat().st_mtime_ns) for folder in folders for file in sorted(folder.glob("*.py"))]
    relevant = replace(settings, output_format="full", baseline=None, jobs=None)
    return digest(ascii((VERSION, code, sys.version, pyflakes.__version__, sys.path[1:], relevant)).encode())


def _diagnostic(path: Path, rule: str, *fields: Any) -> Diagnostic:
    *plain, fix, code = fields
    if fix is not None:
        fix = Fix(tuple(Edit(Span(*span), text) for span, text in fix[0]), fix[1])
    return Diagnostic(rule, path, *[*plain, fix, code])
