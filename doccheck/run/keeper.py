"""Cleans up after a run, however it ends. A script for its own process, which outlives even a killed controller.

Reads "+pid" and "-pid" lines until the controller's end of the pipe closes.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys


def kill_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
        return
    # A worker that has only just been forked is not yet the leader of a group.
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def remove_folder(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder):
        # The example took its own permissions away.
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _kill_marked(marker: bytes) -> None:
    """Finds the processes that left their group, by the variable that they inherited."""
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdigit():
            with contextlib.suppress(OSError), open(f"/proc/{name}/environ", "rb") as environment:
                if marker in environment.read():
                    os.kill(int(name), signal.SIGKILL)


def _main(folder: str, marker: str) -> None:
    alive: set[int] = set()
    for line in sys.stdin:
        (alive.add if line[0] == "+" else alive.discard)(int(line[1:]))
    for pid in alive:
        kill_group(pid)
    _kill_marked(f"{marker}=".encode())
    remove_folder(folder)


if __name__ == "__main__":
    _main(*sys.argv[1:])
