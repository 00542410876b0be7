"""Ends processes and removes folders. As a script it does so after the controller has ended, however that happened.

The script reads "+pid" and "-pid" lines, for workers that start and end, until the controller's pipe closes.
"""

import contextlib
import os
import shutil
import signal
import sys


def kill_worker(pid: int) -> None:
    """Kills a worker and its process group. Windows has no groups, so there it kills the worker's descendants."""
    if sys.platform == "win32":
        import psutil

        with contextlib.suppress(psutil.Error, OSError):
            worker = psutil.Process(pid)
            for process in (*worker.children(recursive=True), worker):
                with contextlib.suppress(psutil.Error, OSError):
                    process.kill()
        return
    # A worker that has only just been forked is not yet the leader of a group.
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def remove_folder(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder):
        # The example took away its own permission to write there.
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _main(folder: str, marker: str, library_folder: str) -> None:
    """`marker` is an environment variable that all workers have, and `library_folder` holds psutil."""
    sys.path.append(library_folder)
    import psutil

    alive: set[int] = set()
    for line in sys.stdin:
        (alive.add if line[0] == "+" else alive.discard)(int(line[1:]))
    for pid in alive:
        kill_worker(pid)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if marker in process.environ():
                process.kill()
    remove_folder(folder)


if __name__ == "__main__":
    _main(*sys.argv[1:])
