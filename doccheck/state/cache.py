"""`.doccheck_cache`: what earlier calls left behind. It holds no text of the project's files.

A cache that is damaged, read-only or in use elsewhere only costs time.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyflakes

from doccheck.atomic import locked, replace_file
from doccheck.collect.files import UnreadableError, read_bytes
from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.model import Cause, CauseKind, Edit, Finding, Fix, Outcome, Span, Status
from doccheck.version import VERSION

FOLDER = ".doccheck_cache"
_CONTEXTS_KEPT = 8
_WORTH_REMEMBERING_SECONDS = 0.5
_PLAIN_FIELDS = ("message", "help", "rule", "owner", "is_cosmetic", "line", "column", "code")
# These cannot change a finding, so `check` and `lint` share a cache whatever they say of them.
_NOT_FOR_FINDINGS = (
    *("allow_empty", "allow_unmet", "baseline", "device", "emulate_gpu", "exclude", "import_docs"),
    *("isolation", "jobs", "memory_limit", "output_format", "python", "ranks", "shard"),
    *("timeout", "use_venv"),
)


def digest(value: object) -> str:
    """A digest of some bytes, or of how another value is written."""
    data = value if isinstance(value, bytes) else ascii(value).encode()
    return hashlib.sha256(data).hexdigest()[:32]


def names_in(folder: str) -> list[str]:
    """What a folder holds, besides caches. Empty if it cannot be listed."""
    try:
        return sorted(set(os.listdir(folder)) - {FOLDER, "__pycache__"})
    except (OSError, ValueError):
        return []


def own_source() -> list[Path]:
    """doccheck's files. An install from a checkout changes while its version stays."""
    return sorted(Path(__file__).parent.parent.glob("**/*.py"))


def settings_but(settings: Settings, left_out: Collection[str]) -> dict[str, object]:
    return {name: value for name, value in vars(settings).items() if name not in left_out}


class CacheFile:
    """A JSON object behind its digest, so that any damage is noticed.

    Each `context`, which is all that the content rests on, has a file of its own.
    """

    def __init__(self, settings: Settings, kind: str, context: object) -> None:
        self._path, self._kind = settings.root / FOLDER / f"{kind}-{digest(context)}", kind
        # A checkout can bring a link along, which must not lead a write or a removal elsewhere.
        self._is_on = not (settings.no_cache or os.path.islink(self._path.parent))

    def read(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            if self._is_on and self._path.is_file():
                check, _, data = self._path.read_bytes().partition(b"\n")
                return dict(json.loads(data)) if check.decode() == digest(data) else {}
        return {}

    def update(self, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Replaces the content as it is by now, since calls run side by side under pre-commit."""
        if not self._is_on:
            return
        folder = self._path.parent
        with contextlib.suppress(OSError):
            folder.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError), open(folder / ".gitignore", "x") as file:
                file.write("*\n")
            with locked(folder / self._kind):
                data = json.dumps(change(self.read()), separators=(",", ":")).encode()
                if self._path.is_symlink():
                    self._path.unlink()
                replace_file(self._path, f"{digest(data)}\n".encode() + data)
                files = sorted(folder.glob(f"{self._kind}-*"), key=lambda old: old.lstat().st_mtime)
                for old in files[:-_CONTEXTS_KEPT]:
                    old.unlink()


class History(NamedTuple):
    """The ids of the examples that failed last time, and how long the slow ones took."""

    failed: set[str]
    seconds: dict[str, float]

    @classmethod
    def of(cls, data: dict[str, Any]) -> History:
        return cls(set(data.get("failed", ())), data.get("seconds", {}))


def read_history(settings: Settings) -> History:
    return History.of(CacheFile(settings, "history", None).read())


def add_to_history(outcomes: Collection[Outcome], settings: Settings) -> None:
    ran = {run.example.id: run for run in outcomes if run.status is not Status.SKIPPED}

    def added(data: dict[str, Any]) -> dict[str, Any]:
        failed, seconds = History.of(data)
        failed = (failed - ran.keys()) | {name for name, run in ran.items() if run.status.is_bad}
        seconds |= {name: round(run.seconds, 2) for name, run in ran.items() if not run.cached}
        slow = {name: time for name, time in seconds.items() if time >= _WORTH_REMEMBERING_SECONDS}
        return {"failed": sorted(failed), "seconds": slow}

    if ran:
        CacheFile(settings, "history", None).update(added)


class LintCache:
    """The findings in each source file.

    Args:
        plugin_files: The source of the plug-ins, whose rules may change.
        by_module: Whether every file's findings depend on its module's name. Otherwise only those
            of a file with a star import do, and on the folders in which that import is looked for.
    """

    def __init__(
        self, settings: Settings, plugin_files: Sequence[Path] = (), *, by_module: bool = False
    ) -> None:
        self._settings, self._by_module = settings, by_module
        code = [
            file.stat().st_mtime_ns for file in (*own_source(), *filter(Path.exists, plugin_files))
        ]
        relevant = settings_but(settings, _NOT_FOR_FINDINGS)
        self._context = digest(
            (VERSION, code, sys.version, pyflakes.__version__, sys.path[1:], relevant)
        )
        self._file = CacheFile(settings, "lint", self._context)
        self._entries = self._file.read()
        self._added: dict[str, Any] = {}
        # For each file, two halves of a digest: one is stored, and the other masks the findings.
        self._keys: dict[Path, tuple[str, str]] = {}
        self._state = cache(_state_of)

    def get(self, path: Path, data: bytes) -> list[Finding] | None:
        """The findings in a file with this content, if nothing that they depend on has changed."""
        whole = hashlib.sha256(data).hexdigest()
        self._keys[path] = whole[:32], whole[32:] + self._context
        match self._entries.get(os.path.abspath(path)):
            case [depends, masked] if depends == self._depends(path, depends[1]):
                rows = json.loads(_masked(bytes.fromhex(masked), self._keys[path][1]))
                return [_finding(path, *row) for row in rows]
        return None

    def put(self, path: Path, findings: Iterable[Finding], consulted: Iterable[str]) -> None:
        """Stores what `get` did not know. `consulted` are the other paths that it rests on."""
        masked = _masked(json.dumps([*map(_row, findings)]).encode(), self._keys[path][1])
        self._added[os.path.abspath(path)] = [self._depends(path, consulted), masked.hex()]

    def save(self) -> None:
        if self._added:
            self._file.update(
                lambda old: {path: old[path] for path in filter(os.path.exists, old)} | self._added
            )

    def _depends(self, path: Path, consulted: Iterable[str]) -> list[object]:
        states = {other: self._state(other) for other in consulted}
        module = repr(module_of(path, self._settings)) if states or self._by_module else ""
        return [self._keys[path][0], states, module]


def _masked(data: bytes, key: str) -> bytes:
    """Masks or unmasks. Findings quote their file, so it takes that file's content to read them."""
    mask = hashlib.shake_256(key.encode()).digest(len(data))
    mixed = int.from_bytes(data, "big") ^ int.from_bytes(mask, "big")
    return mixed.to_bytes(len(data), "big")


def _state_of(path: str) -> str:
    """The digest of a file's content or of a folder's names; empty if there is neither."""
    try:
        return digest(names_in(path) if os.path.isdir(path) else read_bytes(Path(path)))
    except UnreadableError:
        return ""


def _row(finding: Finding) -> list[object]:
    plain = [getattr(finding, name) for name in _PLAIN_FIELDS]
    cause = finding.cause and [*vars(finding.cause).values()]
    return [finding.span, finding.fix, finding.obstacle and _row(finding.obstacle), cause, *plain]


def _finding(path: Path, span: Any, fix: Any, obstacle: Any, cause: Any, *plain: Any) -> Finding:
    return Finding(
        Span(*span),
        fix=fix and Fix(tuple(Edit(Span(*edited), text) for edited, text in fix[0]), fix[1]),
        obstacle=obstacle and _finding(path, *obstacle),
        cause=cause and Cause(CauseKind(cause[0]), *cause[1:]),
        path=path,
        **dict(zip(_PLAIN_FIELDS, plain, strict=True)),
    )
