"""Starts and ends worker processes, and makes sure that none outlives the run."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path

from doccheck.errors import UsageError
from doccheck.model import Status
from doccheck.run import cleaner
from doccheck.run.process import Worker, WorkerEndedError, bridge
from doccheck.settings import Settings

_WORKER_FOLDER = str(Path(__file__).resolve().parent.parent / "worker")
# Loads the worker as a package of another name, so that neither doccheck nor its neighbours become importable.
_BOOTSTRAP = """\
def start():
    import sys
    del globals()["start"]
    if sys.version_info < (3, 9):
        sys.exit("examples need Python 3.9 or later")
    package = sys.modules["_doccheck"] = type(sys)("_doccheck")
    package.__path__ = [sys.argv[1]]
    __import__("_doccheck.server").server.main()
start()
"""


def find_interpreter(settings: Settings) -> str:
    given = settings.python
    if given is None:
        venv = (folder / ".venv" for folder in (settings.root, Path.cwd()) if settings.use_venv)
        given = next((str(folder) for folder in venv if folder.is_dir()), sys.executable)
    inside = (os.path.join(given, *parts) for parts in (("bin", "python"), ("Scripts", "python.exe")))
    found = next(filter(None, map(shutil.which, (given, *inside))), None)
    if found is None:
        raise UsageError(f"--python {given}: no such interpreter or virtual environment")
    return os.path.abspath(found)


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return str(Path(spec.origin).parent.parent)


class Launcher:
    def __init__(self, settings: Settings) -> None:
        self.interpreter = find_interpreter(settings)
        self._folder = Path(tempfile.mkdtemp(prefix="doccheck-"))
        self._marker = f"DOCCHECK_RUN_{os.urandom(6).hex()}"
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._workers: dict[Worker, subprocess.Popen[bytes] | None] = {}
        self._closed = False
        # The cleaner gets a session of its own, so that neither Ctrl-C nor a signal to our group reaches it.
        self._cleaner = subprocess.Popen(
            [sys.executable, "-I", "-S", cleaner.__file__, str(self._folder), self._marker, _folder_of("psutil")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def spawn(self, environment: Mapping[str, str], *, warm: bool = False) -> Worker:
        """A new interpreter. Only one started as a warm process can fork."""
        folder = self._new_folder()
        ours, theirs = socket.socketpair() if warm else (None, None)
        with folder.with_suffix(".err").open("ab") as stderr, theirs or contextlib.nullcontext():
            ends = theirs.fileno() if theirs else subprocess.PIPE
            try:
                process = subprocess.Popen(
                    [self.interpreter, "-u", "-c", _BOOTSTRAP, _WORKER_FOLDER],
                    stdin=ends,
                    stdout=ends,
                    stderr=stderr,
                    cwd=folder,
                    env={**environment, self._marker: "1"},
                    start_new_session=True,
                )
            except OSError as error:
                raise UsageError(f"{self.interpreter}: cannot be started: {error.strerror}") from None
        return self._adopt(Worker(process.pid, ours or bridge(process), folder, process.poll), process, warm)

    def fork(self, parent: Worker, *, warm: bool = False) -> Worker:
        folder = self._new_folder()
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                pid = parent.fork(theirs)
            except WorkerEndedError:
                ours.close()
                raise
        return self._adopt(Worker(pid, ours, folder, lambda: parent.exit_code_of(pid)), None, warm)

    def end(self, worker: Worker) -> None:
        with self._lock:
            if worker not in self._workers:
                return
            process = self._workers.pop(worker)
            cleaner.kill_worker(worker.pid)
            self._tell_cleaner(f"-{worker.pid}")
        worker.close()
        if process:
            process.wait()
        cleaner.remove_folder(str(worker.folder))
        for file in (worker.stdout, worker.stderr):
            with contextlib.suppress(OSError):
                file.unlink()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            workers, self._workers = self._workers, {}
        for worker in workers:
            cleaner.kill_worker(worker.pid)
        self._cleaner.communicate()
        for worker, process in workers.items():
            worker.close()
            if process:
                process.wait()

    def _new_folder(self) -> Path:
        with self._lock:
            if self._closed:
                raise WorkerEndedError(Status.CRASHED, "the run was stopped")
            folder = self._folder / str(next(self._numbers))
            folder.mkdir(parents=True)
        return folder

    def _adopt(self, worker: Worker, process: subprocess.Popen[bytes] | None, warm: bool) -> Worker:
        # The cleaner misses no worker, because a worker that loses its connection before the first message exits.
        with self._lock:
            if self._closed:
                cleaner.kill_worker(worker.pid)
            else:
                self._workers[worker] = process
                self._tell_cleaner(f"+{worker.pid}")
        paths = {"folder": worker.folder, "stdout": worker.stdout, "stderr": worker.stderr}
        worker.send({"do": "enter", "warm": warm, **{key: str(path) for key, path in paths.items()}})
        return worker

    def _tell_cleaner(self, line: str) -> None:
        assert self._cleaner.stdin
        with contextlib.suppress(OSError):
            self._cleaner.stdin.write(f"{line}\n".encode())
