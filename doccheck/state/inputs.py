"""The things that an example can depend on, and the state that each is in."""

from __future__ import annotations

import base64
import contextlib
import os
import stat
import time
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.state.cache import FOLDER, digest
from doccheck.syntax.fingerprints import Fingerprint, fingerprint
from doccheck.worker.origins import is_installed

_LARGEST_READ = 32 << 20
_LARGEST_DIGESTED = 256 << 10
_COARSEST_SECONDS = 2
_MODULE_SUFFIXES = (".py", ".pyc", ".pyd", ".so")
_ABSENT = "absent"
# Libraries go through the whole environment to find their own variables. These, which CI systems, terminals and git's
# hooks set anew each time, then count only if they are also read by name.
_NEW_IN_EACH_JOB = (
    *(
        "ACTIONS_",
        "BUILD_",
        "BUILDKITE_",
        "CI_",
        "CIRCLE_",
        "GITHUB_",
        "GITLAB_",
        "RUNNER_",
        "SYSTEM_",
        "HOSTNAME",
    ),
    *(
        "INVOCATION_ID",
        "JOURNAL_STREAM",
        "SYSTEMD_EXEC_PID",
        "GIT_",
        "PRE_COMMIT",
        "PYTEST_CURRENT_TEST",
    ),
    *(
        "ITERM_",
        "SSH_",
        "TERM_SESSION_ID",
        "TMUX",
        "VSCODE_",
        "WINDOWID",
        "WT_SESSION",
        "XDG_SESSION_",
    ),
)


class Input(NamedTuple):
    """One dependency. A path in the project is relative to its root, so that it holds in another checkout.

    | Kind | Name | Detail | Changes with |
    |---|---|---|---|
    | code | a source file | a line of a function, or 0 | that function's body, and the code outside all bodies |
    | file | a path | | its content |
    | entry | a path | | whether it is there, its type and its size |
    | folder | a path | | the names in it |
    | distributions | a folder | | the package metadata in it |
    | module | a folder | a module's name | what an import would find there |
    | variable | its name | | its value |
    | environment | | | any variable that lasts longer than a job |
    """

    kind: str
    name: str
    detail: Any
    state: str = ""


class Inputs:
    """Looks each thing up once. Make it before any example starts, so that it can tell what changed during the run.

    Attributes:
        sources: The packed text of source files by their digest. An old text is parsed only once its file has changed.
        digests: For each file, a stamp of its size, times and inode, and its digest as long as the stamp is the same.
        has_new_digests: Whether they are worth saving.
        paths: All that have been looked at.
    """

    def __init__(self, root: Path, variables: Mapping[str, str]) -> None:
        self._root, self._variables = os.path.join(root, ""), variables
        self._real_root = os.path.join(os.path.realpath(root), "")
        self._started = time.time()
        self.sources: dict[str, str] = {}
        self.digests: dict[str, list[str]] = {}
        self.has_new_digests = False
        self.paths: set[str] = set()
        self.version: tuple[int, int] | None = None  # That of the examples' Python.
        self._content, self.names, self._modules = (
            cache(self._read),
            cache(self._list),
            cache(self._list_modules),
        )
        self._fingerprint, self._is_settled = cache(self._parse), cache(self._check_settled)
        self.renewed, self.observed = cache(self._renew), cache(self._observe)
        self._states: dict[str, Callable[[str, Any], object]] = {
            "code": lambda path, line: self._content(path),
            "file": lambda path, _: self._content(path),
            "entry": lambda path, _: self._entry(path),
            "folder": lambda path, _: digest(ascii(self.names(path)).encode()),
            "distributions": lambda path, _: [
                name for name in self.names(path) or () if name.endswith("-info")
            ],
            "module": self._module,
        }

    def portable(self, path: str) -> str:
        inside = os.path.join(path, "")
        root = next(
            (root for root in (self._root, self._real_root) if inside.startswith(root)), None
        )
        return path if root is None else path[len(root) :]

    def state(self, kind: str, name: str, detail: object = "") -> str:
        if kind == "variable":
            return digest(ascii(self._variables.get(name)).encode())
        if kind == "environment":
            lasting = (
                item for item in self._variables.items() if not item[0].startswith(_NEW_IN_EACH_JOB)
            )
            return digest(ascii(sorted(lasting)).encode())
        self.paths.add(path := os.path.join(self._root, name))
        return str(self._states[kind](path, detail))

    def _observe(self, kind: str, name: str, detail: object) -> tuple[Input, ...] | None:
        """What a worker has seen, with its state. None if the example may have met it in another state."""
        if kind in ("variable", "environment"):
            return (Input(kind, name, detail, self.state(kind, name)),)
        if kind == "entry" and any(
            root.startswith(os.path.join(name, "")) for root in (self._root, self._real_root)
        ):
            return ()  # Resolving a path asks about each folder above the project, and those differ between checkouts.
        name = self.portable(name)
        found, path = (
            Input(kind, name, detail, self.state(kind, name, detail)),
            os.path.join(self._root, name),
        )
        if kind == "code" and not self._keep_source(path, found.state):
            return None
        return (found,) if kind not in ("code", "file", "entry") or self._is_settled(path) else None

    def _renew(self, old: Input) -> Input | None:
        """The same input as it is now, or None if it has changed in a way that matters."""
        state = self.state(old.kind, old.name, old.detail)
        if state == old.state:
            return old
        if old.kind != "code" or not self._keep_source(os.path.join(self._root, old.name), state):
            return None
        before, after = self._fingerprint(old.state), self._fingerprint(state)
        if not before or not after or before.outside != after.outside:
            return None
        for was, now in zip(before.bodies, after.bodies, strict=True):
            if old.detail in was.lines:
                return (
                    old._replace(detail=now.lines.start, state=state)
                    if was.code == now.code
                    else None
                )
        return old._replace(state=state) if old.detail == 0 else None

    def _keep_source(self, path: str, state: str) -> bool:
        if state not in self.sources:
            with contextlib.suppress(OSError):
                if os.path.isfile(path) and digest(data := Path(path).read_bytes()) == state:
                    self.sources[state] = base64.b64encode(zlib.compress(data, 1)).decode()
        return state in self.sources

    def _parse(self, state: str) -> Fingerprint | None:
        with contextlib.suppress(KeyError, TypeError, ValueError, zlib.error):
            return fingerprint(zlib.decompress(base64.b64decode(self.sources[state])), self.version)
        return None

    def _read(self, path: str) -> str:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                # What comes out of a pipe is never the same.
                return (
                    os.urandom(8).hex()
                    if stat.S_ISFIFO(status.st_mode)
                    else str(stat.S_IFMT(status.st_mode))
                )
            if status.st_size > _LARGEST_READ:
                return f"{status.st_size} bytes" + (
                    "" if is_installed(path) else f" at {status.st_mtime_ns}"
                )
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            if (known := self.digests.get(path)) and known[0] == stamp:
                return known[1]
            with open(path, "rb", buffering=0) as file:
                data = file.read()
        except (OSError, ValueError):
            return _ABSENT
        # Compiled modules are most of what is read, and a checksum takes a fraction of a digest's time.
        content = (
            f"{len(data)} bytes, {zlib.crc32(data)}"
            if len(data) > _LARGEST_DIGESTED and not path.endswith(".py")
            else digest(data)
        )
        # A second edit within the file system's resolution of time could leave the stamp as it is.
        if max(status.st_mtime, status.st_ctime) < self._started - _COARSEST_SECONDS:
            self.digests[path], self.has_new_digests = [stamp, content], True
        return content

    def _entry(self, path: str) -> object:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return _ABSENT
        # `inspect` and tracebacks ask about source files, whose size changes with any comment.
        has_size = stat.S_ISREG(status.st_mode) and not path.endswith(".py")
        return stat.S_IFMT(status.st_mode), has_size and status.st_size

    def _list(self, path: str) -> list[str] | None:
        try:
            return sorted(set(os.listdir(path)) - {FOLDER, "__pycache__"})
        except (OSError, ValueError):
            return None

    def _module(self, folder: str, name: str) -> object:
        found = self._modules(folder).get(name, ())
        return [
            *found,
            *(
                self._module(os.path.join(folder, name), "__init__")
                for entry in found
                if entry == name
            ),
        ]

    def _list_modules(self, folder: str) -> dict[str, list[str]]:
        modules: dict[str, list[str]] = {}
        for entry in self.names(folder) or ():
            if "." not in entry or entry.endswith(_MODULE_SUFFIXES):
                modules.setdefault(entry.partition(".")[0], []).append(entry)
        return modules

    def _check_settled(self, path: str) -> bool:
        """Whether a file has stayed as it was since the run began."""
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return True
        times = (status.st_mtime, status.st_ctime) if stat.S_ISREG(status.st_mode) else ()
        return not any(self._started <= changed <= time.time() + 1 for changed in times)
