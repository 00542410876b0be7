"""Ends processes and removes folders. As a script it does so once the controller has ended.

psutil is imported only where it is needed, since a clean run does without it.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import psutil

# A process that is stuck in the kernel may never end, so each wait has a limit.
_BRIEF_SECONDS = 0.5
# A driver can take many seconds to free what a process held on a GPU.
_RELEASE_SECONDS = 60.0


class Cleaner:
    """A process that waits for the controller to end, however it does, and removes what is left.

    Attributes:
        marker: An environment variable for all workers, by which their descendants are found.
    """

    def __init__(self, folder: str) -> None:
        self.marker = f"DOCCHECK_RUN_{os.urandom(6).hex()}".upper()
        spec = importlib.util.find_spec("psutil")
        assert spec and spec.origin
        libraries = os.path.dirname(os.path.dirname(spec.origin))
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, folder, self.marker, libraries],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # Neither Ctrl-C nor a signal to our group may reach it.
        )

    def tell(self, event: Literal["started", "ended", "ended-with-children"], pid: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(f"{event} {pid}\n".encode())

    def finish(self) -> None:
        self._process.communicate()


def kill_worker(pid: int, *, is_childless: bool = False, has_gpu: bool = False) -> None:
    """Kills a worker, its descendants and its group. With `has_gpu` it waits for their end."""
    if not is_childless:
        import psutil

        # It must not go on to its next statement when its children die.
        with contextlib.suppress(psutil.Error, OSError):
            psutil.Process(pid).suspend()
        kill_descendants(pid, has_gpu=has_gpu)
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    else:
        # A worker that has only just been forked is not yet the leader of a group.
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(OSError):
                kill(pid, signal.SIGKILL)
    if has_gpu:
        _kill_until_gone(lambda: _session_of(pid, is_childless), _RELEASE_SECONDS)


def kill_descendants(pid: int, spared: Container[int] = (), *, has_gpu: bool = False) -> None:
    """Kills the descendants of a process, but for `spared` and theirs, and waits for their end."""
    import psutil

    def descendants() -> list[psutil.Process]:
        found = []
        with contextlib.suppress(psutil.Error, OSError):
            for child in psutil.Process(pid).children():
                with contextlib.suppress(psutil.Error, OSError):
                    if child.pid not in spared and not _has_ended(child):
                        found += [child, *child.children(recursive=True)]
        return found

    _kill_until_gone(descendants, _RELEASE_SECONDS if has_gpu else _BRIEF_SECONDS)


def _session_of(pid: int, is_childless: bool) -> list[psutil.Process]:
    """A worker and what it has started. If it has crashed, those are no longer its descendants."""
    import psutil

    found = []
    for other in [pid] if is_childless or sys.platform == "win32" else psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if other == pid or (sys.platform != "win32" and os.getsid(other) == pid):
                found.append(psutil.Process(other))
    return found


def _kill_until_gone(find: Callable[[], list[psutil.Process]], seconds: float) -> None:
    """It looks again in each round, because processes can fork while they are being killed."""
    import psutil

    deadline = time.monotonic() + seconds
    living: set[psutil.Process] = set()
    while living := {process for process in (*living, *find()) if not _has_ended(process)}:
        for process in living:
            with contextlib.suppress(psutil.Error, OSError):
                process.kill()
        if time.monotonic() > deadline:
            return
        time.sleep(0.005)


def _has_ended(process: psutil.Process) -> bool:
    """A process is a zombie once its first thread ends, but holds its files until the last does."""
    import psutil

    try:
        return not process.is_running() or (
            process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        )
    except (psutil.Error, OSError):
        return True


def remove_folder(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)  # Most are empty, and this takes half the time.
        return
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        # The example took away its own permission to write there.
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _kill_marked(marker: str) -> None:
    """Finds the processes that have left their worker, by the variable that they inherited."""
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if marker in process.environ():
                process.kill()


def _main(folder: str, marker: str, library_folder: str) -> None:
    """Reads what `Cleaner` tells it until the pipe closes. `library_folder` holds psutil."""
    sys.path.append(library_folder)
    alive: set[int] = set()
    may_have_escaped = False
    for event, number in map(str.split, sys.stdin):
        (alive.add if event == "started" else alive.discard)(int(number))
        may_have_escaped = may_have_escaped or event == "ended-with-children"
    for pid in alive:
        kill_worker(pid)
    if alive or may_have_escaped:
        _kill_marked(marker)
    remove_folder(folder)


if __name__ == "__main__":
    _main(*sys.argv[1:])
