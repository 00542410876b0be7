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
from doccheck.run.capture import Capture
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
_TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP")
# How many descriptors the controller holds for a running example and for a warm process, and needs for itself.
_JOB_DESCRIPTORS, _WARM_DESCRIPTORS, _SPARE_DESCRIPTORS = 6, 2, 14
_DYING_SECONDS = 5.0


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


def _free_descriptors() -> int:
    """How many more files `ulimit -n` lets this process open."""
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            return limit - len(os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ())
    return sys.maxsize


class Launcher:
    """`jobs` is how many examples may run at once, and `most_warm` how many warm processes may live beside them."""

    def __init__(self, settings: Settings) -> None:
        self.interpreter = find_interpreter(settings)
        free = _free_descriptors() - _SPARE_DESCRIPTORS
        self.jobs = max(min(settings.processes, free // (_JOB_DESCRIPTORS + 2 * _WARM_DESCRIPTORS)), 1)
        self.most_warm = (free - self.jobs * _JOB_DESCRIPTORS) // _WARM_DESCRIPTORS
        # On macOS the usual folder has a long path, and that of a socket in an example's TMPDIR must fit 104 bytes.
        self._folder = Path(tempfile.mkdtemp(prefix="dc-" if sys.platform == "darwin" else "doccheck-")).absolute()
        self._marker = f"DOCCHECK_RUN_{os.urandom(6).hex()}".upper()
        self._variables = () if settings.env.keys() & _TEMPORARY_VARIABLES else _TEMPORARY_VARIABLES
        self._numbers = itertools.count()
        self._lock, self._spawning = threading.Lock(), threading.Lock()
        self._workers: set[Worker] = set()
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
        # Interpreters start one at a time, because starting takes several descriptors for a moment.
        with self._spawning:
            folder = self._new_path()
            _make_folder(folder)
            capture = Capture(folder)
            ours, theirs = socket.socketpair() if warm else (None, None)
            with capture.stderr.open("ab") as stderr, theirs or contextlib.nullcontext():
                ends = theirs.fileno() if theirs else subprocess.PIPE
                try:
                    process = subprocess.Popen(
                        [self.interpreter, "-u", "-c", _BOOTSTRAP, _WORKER_FOLDER],
                        stdin=ends,
                        stdout=ends,
                        stderr=stderr,
                        cwd=folder / "work",
                        env={**environment, self._marker: "1"},
                        start_new_session=True,
                    )
                except OSError as error:
                    capture.close()
                    raise UsageError(f"{self.interpreter}: cannot be started: {error.strerror}") from None
        return self._adopt(Worker(process.pid, ours or bridge(process), folder, capture, process), warm)

    def fork(self, parent: Worker, *, warm: bool = False) -> Worker:
        """A copy of a warm process. If that has a saved folder, only one of its forks may work at a time."""
        path = self._new_path()
        folder = parent.folder if parent.saved_folder else path
        _make_folder(folder, parent.saved_folder)
        ours, theirs = socket.socketpair()
        # The lock is held until the fork is known as a worker, so that `end` cannot take it for a leftover.
        with theirs, parent.lock:
            try:
                pid = parent.fork(theirs)
            except WorkerEndedError:
                ours.close()
                raise
            return self._adopt(Worker(pid, ours, folder, Capture(path), parent), warm)

    def save_folder(self, worker: Worker) -> None:
        """Sets a warm process's folder aside. Each of its forks then gets a copy, at the same path."""
        try:
            worker.saved_folder = worker.folder.rename(self._new_path())
        except OSError as error:
            raise WorkerEndedError(Status.CRASHED, f"its folder is gone: {error.strerror}") from None

    def end(self, worker: Worker) -> None:
        with self._lock:
            if worker not in self._workers:
                return
            self._workers.remove(worker)
        cleaner.kill_worker(worker.pid, is_childless=worker.is_childless)
        if isinstance(worker.origin, Worker) and not worker.is_childless:
            # If the worker has crashed, its warm process has adopted what it left running.
            with worker.origin.lock:
                cleaner.kill_descendants(worker.origin.pid, {other.pid for other in self._workers.copy()})
        self._tell_cleaner(f"-{worker.pid}")
        _let_go(worker)
        cleaner.remove_folder(str(worker.saved_folder or worker.folder))

    def close(self) -> None:
        with self._spawning, self._lock:
            self._closed = True
            workers, self._workers = self._workers, set()
        for worker in sorted(workers, key=lambda worker: worker.is_childless):
            cleaner.kill_worker(worker.pid, is_childless=worker.is_childless)
            self._tell_cleaner(f"-{worker.pid}")
            _let_go(worker)
        self._cleaner.communicate()

    def _new_path(self) -> Path:
        with self._lock:
            if self._closed:
                raise WorkerEndedError(Status.CRASHED, "the run was stopped")
            self._folder.mkdir(parents=True, exist_ok=True)  # An example may have removed it.
            return self._folder / str(next(self._numbers))

    def _adopt(self, worker: Worker, warm: bool) -> Worker:
        # The cleaner misses no worker, because a worker that loses its connection before the first message exits.
        with self._lock:
            if self._closed:
                cleaner.kill_worker(worker.pid)
            else:
                self._workers.add(worker)
                self._tell_cleaner(f"+{worker.pid}")
        folder, capture = worker.folder, worker.capture
        paths = {
            "work": folder / "work",
            "temporary": folder / "tmp",
            "stdout": capture.stdout,
            "stderr": capture.stderr,
        }
        request = {"do": "enter", "warm": warm, "mark": capture.mark, "variables": self._variables}
        worker.send(request | {key: str(path) for key, path in paths.items()})
        return worker

    def _tell_cleaner(self, line: str) -> None:
        assert self._cleaner.stdin
        with contextlib.suppress(OSError, ValueError):
            self._cleaner.stdin.write(f"{line}\n".encode())


def _make_folder(folder: Path, original: Path | None = None) -> None:
    if original is None:
        for path in (folder, folder / "work", folder / "tmp"):
            path.mkdir()
        return
    cleaner.remove_folder(str(folder))
    try:
        shutil.copytree(original, folder, symlinks=True)
    except OSError:
        raise WorkerEndedError(Status.CRASHED, "its folder cannot be copied") from None


def _let_go(worker: Worker) -> None:
    """Releases what is held of a worker that has been killed. One that will not die must not hold up the run."""
    worker.close()
    if not isinstance(worker.origin, Worker):
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.origin.wait(_DYING_SECONDS)
