"""For pytest-xdist: workers in other folders or on other machines, and their share of the GPUs."""

import io
import os
import pickle
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import pytest

from doccheck.atomic import locked
from doccheck.collect.discover import walk
from doccheck.commands import Project
from doccheck.config import SETTINGS_FILE, Settings
from doccheck.errors import UsageError
from doccheck.git import GitError, listed_by
from doccheck.run.folders import data_files
from doccheck.state.cache import digest
from doccheck.version import VERSION

_MOST_NAMED = 5
_PAUSE_SECONDS = 0.02


def is_elsewhere(spec: Any) -> bool:
    """Whether the worker that a `--tx` describes has a copy of the project of its own."""
    return bool(spec.chdir or not spec.popen)


def prepare(projects: Sequence[Project], config: pytest.Config) -> dict[str, Any]:
    """The parcel for a worker elsewhere: the settings, and the digests of the files it must have.

    Its paths start at the working folder, for which the worker's own folder stands.
    """
    packed = io.BytesIO()
    _Packer(packed, projects).dump([replace(project) for project in projects])
    required = {name for project in projects for name in _needed_files(project)}
    # A file that only git knows to be the project's is compared if the worker has it.
    tracked: set[str] = set()
    with suppress(GitError):
        tracked = {name for name in listed_by(Path.cwd(), "ls-files") if os.path.isfile(name)}
    compared = {name for name in required | tracked if PurePath(name).name != SETTINGS_FILE}
    return {
        "version": VERSION,
        "folder": _worker_folder(config),
        "arguments": [*map(_word, config.args)],
        "projects": packed.getvalue(),
        "required": sorted(required),
        "digests": {name: _content(name) for name in compared},
    }


def unpack(parcel: dict[str, Any], config: pytest.Config) -> list[Project]:
    """The controller's projects in this worker's folder. Raises UsageError if the files differ."""
    worker = f"the worker in {os.path.abspath(parcel['folder'])} on {socket.gethostname()}"
    if parcel["version"] != VERSION:
        raise UsageError(f"{worker} has doccheck {VERSION}, and not {parcel['version']}")
    os.chdir(parcel["folder"])
    config.args[:] = [os.path.join(os.getcwd(), argument) for argument in parcel["arguments"]]
    projects: list[Project] = _Unpacker(io.BytesIO(parcel["projects"])).load()
    digests, required = parcel["digests"], set(parcel["required"])
    faults = [f"{name} is missing" for name in required if not os.path.exists(name)]
    for name in filter(os.path.exists, digests):
        faults += [f"{name} differs"] if _content(name) != digests[name] else []
    # A module that was deleted here would still be imported there.
    own = {name for project in projects for name in _needed_files(project)} - required
    faults += [f"{name} is only there" for name in own if name.endswith(".py")]
    if faults:
        more = f" and {len(faults) - _MOST_NAMED} more" if len(faults) > _MOST_NAMED else ""
        listed = ", ".join(sorted(faults)[:_MOST_NAMED])
        raise UsageError(f"{worker} has other files: {listed}{more}; copy the project there")
    return projects


@contextmanager
def free_gpus(usable: Sequence[str], count: int) -> Iterator[tuple[str, ...]]:
    """Waits until no other worker on this machine is using `count` of the GPUs, and holds those."""
    user = os.getuid() if hasattr(os, "getuid") else ""
    while True:
        with ExitStack() as locks:
            taken: list[str] = []
            for gpu in usable:
                if len(taken) < count:
                    folder = Path(tempfile.gettempdir(), f"doccheck-gpus-{user}", digest(gpu))
                    folder.mkdir(parents=True, exist_ok=True)
                    with suppress(BlockingIOError):
                        locks.enter_context(locked(folder / "gpu", wait=False))
                        taken.append(gpu)
            if len(taken) >= min(count, len(usable)):
                yield tuple(taken)
                return
        time.sleep(_PAUSE_SECONDS)


def _worker_folder(config: pytest.Config) -> str:
    """Where a worker has the project, from the folder in which it starts."""
    nodes = getattr(config.pluginmanager.getplugin("dsession"), "nodemanager", None)
    # With `--rsyncdir`, xdist copies each such folder to the worker under its own name.
    if asked := [root for root in getattr(nodes, "roots", ()) if root.name.strip("_") != "pytest"]:
        root = next(filter(Path.cwd().is_relative_to, asked), None)
        return Path.cwd().relative_to(root.parent).as_posix() if root else "."
    # Without it, xdist would still copy pytest into the checkout, and refuse all other paths.
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(nodes, "roots", [], raising=False)
    name = "xdist.workermanage.make_reltoroot"
    patch.setattr(name, lambda roots, words: [*map(_word, words)], raising=False)
    return "."


def _needed_files(project: Project) -> Iterator[str]:
    settings = project.settings
    sources = walk(settings.root, Settings(root=settings.root))
    yield from (_relative(file) for file in sources if file.suffix == ".py")
    yield from (_relative(target.path) for target in project.found)
    yield from (_relative(settings.root / name) for name in data_files(settings))
    yield from [_relative(settings.baseline)] if settings.baseline else []


def _content(name: str) -> str:
    """A checkout on Windows may have other line ends."""
    with suppress(OSError):
        return digest(Path(name).read_bytes().replace(b"\r\n", b"\n"))
    return ""


def _relative(path: str | PurePath) -> str:
    return Path(os.path.relpath(path)).as_posix()


def _word(word: str) -> str:
    """A word of the command line, which is made relative if it is a path in the working folder."""
    path, separator, rest = word.partition("::")
    is_inside = Path(path).is_relative_to(Path.cwd())
    return _relative(path) + separator + rest if is_inside else word


class _Packer(pickle.Pickler):
    """Writes each path within the projects as seen from the working folder."""

    def __init__(self, file: io.BytesIO, projects: Sequence[Project]) -> None:
        super().__init__(file)
        self._roots = [Path.cwd(), *(project.settings.root for project in projects)]

    def persistent_id(self, value: object) -> tuple[bool, bool, bytes] | None:
        if isinstance(value, str | PurePath) and any(map(Path(value).is_relative_to, self._roots)):
            return isinstance(value, str), True, os.fsencode(_relative(value))
        return (False, False, os.fsencode(value.as_posix())) if isinstance(value, Path) else None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, packed: tuple[bool, bool, bytes]) -> str | Path:
        is_text, is_within, name = packed
        path = os.path.abspath(os.fsdecode(name)) if is_within else os.fsdecode(name)
        return path if is_text else Path(path)
