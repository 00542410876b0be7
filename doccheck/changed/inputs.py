"""The things that an example can depend on, and the state that each is in."""

from __future__ import annotations

import os
import stat
import time
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.state.cache import digest, names_in
from doccheck.worker.origins import is_installed

# The state of an input that cannot be told, or that changed while the example used it.
UNKNOWN = "unknown"
_LARGEST_READ = 32 << 20
_LARGEST_DIGESTED = 256 << 10
_COARSEST_SECONDS = 2
# Without a settings file the root is the working folder, which may be a whole disk.
_MOST_FILES_SEARCHED = 100_000
_MODULE_SUFFIXES = (".py", ".pyc", ".pyd", ".so")
# How the variables begin that CI systems, terminals, shells and git's hooks set anew each time.
_NEW_IN_EACH_JOB = (
    *("ACTIONS_", "BUILD_", "BUILDKITE_", "CI_", "CIRCLE_", "GITHUB_", "GITLAB_", "RUNNER_"),
    *("SYSTEM_", "HOSTNAME", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"),
    *("ITERM_", "SSH_", "TERM_SESSION_ID", "TMUX", "VSCODE_", "WINDOWID", "WT_SESSION"),
    *("XDG_SESSION_", "GIT_", "PRE_COMMIT", "PYTEST_CURRENT_TEST", "PYTHONPATH"),
)
_OF_THE_SHELL = ("_", "OLDPWD", "PWD", "SHLVL")


class Input(NamedTuple):
    """One thing that an example depends on. Its state is a digest, and never the content.

    | Kind | Name | Detail | Changes with |
    |---|---|---|---|
    | code | a source file | a line of a function, or 0 | that function, and what runs on import |
    | file | a path | | its content |
    | entry | a path | | whether it is there, its mode, its size and where it points |
    | folder | a path | whether its entries count | the names in it, and then those entries |
    | named | the project's root | the end of a file name | the files of the project so named |
    | distributions | a folder | | the package metadata in it |
    | module | a folder | a module's name | what an import would find there |
    | stamp | a source file that is watched | | each save |
    | written | a path that the example wrote to | | each save |
    | variable | its name | | its value |
    | environment | | whether a library's import listed it | the variables |
    """

    kind: str
    name: str
    detail: Any = ""
    state: str = ""

    @property
    def is_path(self) -> bool:
        return self.kind not in ("variable", "environment")


@dataclass(frozen=True, eq=False)
class Observed:
    """What a process was seen to use, beyond what `parent` was. Examples share their imports' part.

    Attributes:
        inputs: From a worker, each has the inode that it saw in the place of its state.
        doubt: Why it may depend on more than can be seen.
        reads_prose: Whether some code has read docstrings, as click does to make its help.
        whole_files: Whether there is no telling which parts of the source files matter.
    """

    parent: Observed | None
    inputs: Sequence[Any]
    doubt: str = ""
    reads_prose: bool = False
    whole_files: bool = False


class States:
    """The states of inputs at one moment: each is looked up once.

    Args:
        digests: For each file, its stamp and its digest, which holds as long as the stamp does.
            This object adds to them.
    """

    def __init__(self, variables: Mapping[str, str], digests: dict[str, list[str]]) -> None:
        self._variables, self._digests = variables, digests
        self._now = time.time()
        self._look_up, self.content = cache(self._state), cache(self._content)
        self._modules, self._project_files = cache(_modules_in), cache(_files_by_suffix)

    def now(self, old: Input) -> Input:
        """The same input in its present state."""
        return Input(*old[:3], self._look_up(*old[:3]))

    def files_named(self, root: str, end: str) -> list[str]:
        files = self._project_files(root).get(end.rpartition(".")[2], ())
        return [file for file in files if file.endswith(end)]

    def _state(self, kind: str, name: str, detail: Any) -> str:
        state: object
        if kind in ("code", "file"):
            return self.content(name)
        if kind == "entry":
            state = _entry(name)
        elif kind == "folder":
            state = [(entry, detail and _entry(f"{name}/{entry}")) for entry in names_in(name)]
        elif kind == "named":
            state = [self.content(file) for file in self.files_named(name, detail)]
        elif kind == "distributions":
            state = [entry for entry in names_in(name) if entry.endswith("-info")]
        elif kind == "module":
            found = self._modules(name).get(detail, ())
            state = found, detail in found and self._modules(f"{name}/{detail}").get("__init__")
        elif kind in ("stamp", "written"):
            state = (status := status_of(name)) and _stamp(status)
        elif kind == "variable":
            state = self._variables.get(name)
        else:
            state = self._environment(for_library=detail)
        return digest(state)

    def _environment(self, *, for_library: bool) -> list[tuple[str, str]]:
        """A library goes through all variables on import to find its own, which are not CI's."""
        return sorted(
            (name, value)
            for name, value in self._variables.items()
            if name not in _OF_THE_SHELL and not (for_library and name.startswith(_NEW_IN_EACH_JOB))
        )

    def _content(self, path: str) -> str:
        status = status_of(path)
        if status is None:
            return "absent"
        if not stat.S_ISREG(status.st_mode):
            return UNKNOWN if stat.S_ISFIFO(status.st_mode) else str(stat.S_IFMT(status.st_mode))
        stamp = _stamp(status)
        if status.st_size > _LARGEST_READ and not is_installed(path):
            return stamp
        if (known := self._digests.get(path)) and known[0] == stamp:
            return known[1]
        try:
            is_large = status.st_size > _LARGEST_DIGESTED and not path.endswith(".py")
            content = _checksum(path) if is_large else digest(Path(path).read_bytes())
        except OSError:
            return "unreadable"
        # A second edit within the file system's resolution of time could leave the stamp as it is.
        if max(status.st_mtime, status.st_ctime) < self._now - _COARSEST_SECONDS:
            self._digests[path] = [stamp, content]
        return content


def status_of(path: str, *, follow_symlinks: bool = True) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow_symlinks)
    except (OSError, ValueError):
        return None


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _checksum(path: str) -> str:
    """Compiled modules are most of what is read, and this takes a fraction of a digest's time."""
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
        return f"{file.tell()} bytes, {checksum}"


def _entry(path: str) -> object:
    link = os.readlink(path) if os.path.islink(path) else None
    status = status_of(path)
    # `inspect` and tracebacks ask about source files, whose size changes with any comment.
    has_size = os.path.isfile(path) and not path.endswith(".py")
    return link, status and (status.st_mode, has_size and status.st_size)


def _modules_in(folder: str) -> dict[str, list[str]]:
    modules = defaultdict(list)
    for entry in names_in(folder):
        if "." not in entry or entry.endswith(_MODULE_SUFFIXES):
            modules[entry.partition(".")[0]].append(entry)
    return modules


def _files_by_suffix(root: str) -> dict[str, list[str]]:
    """The project's files, also those that git ignores, as it often does data."""
    files, count = defaultdict(list), 0
    for folder, folders, names in os.walk(root):
        is_foreign = "pyvenv.cfg" in names or os.path.basename(folder) == "node_modules"
        folders[:] = [] if is_foreign else sorted(name for name in folders if name[0] != ".")
        for name in sorted(names):
            files[name.rpartition(".")[2]].append(os.path.join(folder, name))
        if (count := count + len(names)) > _MOST_FILES_SEARCHED:
            break
    return files
