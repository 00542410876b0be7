"""Starts and ends worker processes, and makes sure that none outlives the run."""

from __future__ import annotations

import contextlib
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

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Status
from doccheck.run import cleaner
from doccheck.run.folders import Folders, copy_data_files, data_files
from doccheck.run.process import Capture, Worker, WorkerEndedError, socket_for_pipes

_PACKAGE_FOLDER = str(Path(__file__).resolve().parent.parent)
# Loads the worker under another name, so that doccheck and its neighbours stay unimportable.
_BOOTSTRAP = """\
def start():
    import sys
    del globals()["start"]
    if sys.version_info < (3, 9):
        sys.exit("examples need Python 3.9 or later")
    package = sys.modules["_doccheck"] = type(sys)("_doccheck")
    package.__path__ = [sys.argv[1]]
    __import__("_doccheck.worker.server").worker.server.main()
start()
"""
_TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP")
# The descriptors that the controller holds for a job, for a warm process, and for itself.
_JOB_DESCRIPTORS, _WARM_DESCRIPTORS, _SPARE_DESCRIPTORS = 6, 2, 14
_DYING_SECONDS = 5.0


def find_interpreter(settings: Settings) -> str:
    given = settings.python or _project_venv(settings) or sys.executable
    inside = os.path.join(given, "bin", "python"), os.path.join(given, "Scripts", "python.exe")
    found = next(filter(None, map(shutil.which, (given, *inside))), None)
    if found is None:
        raise UsageError(f"--python {given}: no such interpreter or virtual environment")
    return os.path.abspath(found)


def _project_venv(settings: Settings) -> str | None:
    folders = (settings.root / ".venv", Path.cwd() / ".venv") if settings.use_venv else ()
    return next((str(folder) for folder in folders if folder.is_dir()), None)


def _free_descriptors() -> int:
    """How many more files `ulimit -n` lets this process open."""
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            return limit - len(os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ())
    return sys.maxsize


class Launcher:
    """The one place where processes start and end.

    Attributes:
        jobs: How many examples may run at once.
        most_warm: How many warm processes may live beside them.
    """

    def __init__(self, settings: Settings) -> None:
        self.interpreter = find_interpreter(settings)
        free = _free_descriptors() - _SPARE_DESCRIPTORS
        affordable = free // (_JOB_DESCRIPTORS + 2 * _WARM_DESCRIPTORS)
        self.jobs = max(min(settings.processes, affordable), 1)
        self.most_warm = (free - self.jobs * _JOB_DESCRIPTORS) // _WARM_DESCRIPTORS
        self._root, self._data_files = settings.root, data_files(settings)
        # On macOS the usual folder has a long path, and a socket's path must fit 104 bytes.
        prefix = "dc-" if sys.platform == "darwin" else "doccheck-"
        self._folder = os.path.abspath(tempfile.mkdtemp(prefix=prefix))
        self._cleaner = cleaner.Cleaner(self._folder)
        in_use = [name for name in _TEMPORARY_VARIABLES if name == "TMPDIR" or name in os.environ]
        self._variables = [] if settings.env.keys() & _TEMPORARY_VARIABLES else in_use
        self._numbers = itertools.count()
        self._lock, self._spawning = threading.Lock(), threading.Lock()
        self._workers: set[Worker] = set()
        self._closed = False
        self._observe: dict[str, list[str]] | None = None

    def observe(self) -> None:
        """Has each later worker report what it depends on."""
        self._observe = {"scratch": [self._folder, os.path.realpath(self._folder)]}

    def spawn(self, environment: Mapping[str, str], *, warm: bool = False) -> Worker:
        """A new interpreter. Only one started as a warm process can fork."""
        # They start one at a time, because starting takes several descriptors for a moment.
        with self._spawning:
            stem = self._new_stem()
            folders, capture = self._new_folders(stem), Capture(stem)
            ours, theirs = socket.socketpair() if warm else (None, None)
            with open(capture.stderr, "ab") as stderr, theirs or contextlib.nullcontext():
                ends = theirs.fileno() if theirs else subprocess.PIPE
                try:
                    process = subprocess.Popen(
                        [self.interpreter, "-u", "-c", _BOOTSTRAP, _PACKAGE_FOLDER],
                        stdin=ends,
                        stdout=ends,
                        stderr=stderr,
                        cwd=folders.work,
                        env={**environment, self._cleaner.marker: "1"},
                        start_new_session=True,
                    )
                except OSError as error:
                    capture.close()
                    raise UsageError(
                        f"{self.interpreter}: cannot be started: {error.strerror}"
                    ) from None
        worker = Worker(process.pid, ours or socket_for_pipes(process), folders, capture, process)
        worker.has_gpu = environment.get("CUDA_VISIBLE_DEVICES") != ""
        return self._register(worker, warm)

    def fork(self, parent: Worker, *, warm: bool = False) -> Worker:
        """A copy of a warm process. If that lends its folders, one copy may work at a time."""
        stem = self._new_stem()
        try:
            folders = parent.saved and parent.folders.restore_from(parent.saved)
        except OSError:
            raise WorkerEndedError(Status.CRASHED, "its folder cannot be copied") from None
        folders = folders or self._new_folders(stem)
        ours, theirs = socket.socketpair()
        # Until the fork is known as a worker, `end` would take it for a leftover. Hence the lock.
        with theirs, parent.lock:
            try:
                pid = parent.fork(theirs)
            except WorkerEndedError:
                ours.close()
                raise
            return self._register(Worker(pid, ours, folders, Capture(stem), parent), warm)

    def save_folders(self, worker: Worker) -> None:
        """Sets a warm process's folders aside. Its forks then get copies, at the same paths."""
        saved = Folders.at(self._new_stem())
        try:
            for folder, aside in zip(worker.folders, saved, strict=True):
                os.rename(folder, aside)
        except OSError as error:
            reason = f"its folder is gone: {error.strerror}"
            raise WorkerEndedError(Status.CRASHED, reason) from None
        worker.saved = saved

    def new_folder(self) -> str:
        """An empty folder that lasts as long as the run."""
        os.mkdir(folder := self._new_stem())
        return folder

    def end(self, worker: Worker) -> None:
        with self._lock:
            if worker not in self._workers:
                return
            self._workers.remove(worker)
        cleaner.kill_worker(worker.pid, is_childless=worker.is_childless, has_gpu=worker.has_gpu)
        parent = worker.origin
        if not worker.is_childless and isinstance(parent, Worker) and parent in self._workers:
            # If the worker has crashed, its warm process has adopted what it left running.
            with parent.lock:
                spared = {other.pid for other in self._workers.copy()}
                cleaner.kill_descendants(parent.pid, spared, has_gpu=worker.has_gpu)
        self._release(worker)
        for folder in worker.saved or worker.folders:
            cleaner.remove_folder(folder)

    def close(self) -> None:
        with self._spawning, self._lock:
            self._closed = True
            workers, self._workers = self._workers, set()
        for worker in sorted(workers, key=lambda worker: worker.is_childless):
            cleaner.kill_worker(worker.pid, is_childless=worker.is_childless)
            self._release(worker)
        self._cleaner.finish()

    def _new_stem(self) -> str:
        """An unused path in the run's folder. A worker's files add their suffixes to it."""
        with self._lock:
            if self._closed:
                raise WorkerEndedError(Status.CRASHED, "the run was stopped")
            if not os.path.isdir(self._folder):
                os.makedirs(self._folder)  # An example has removed it.
            return f"{self._folder}{os.sep}{next(self._numbers)}"

    def _new_folders(self, stem: str) -> Folders:
        folders = Folders.at(stem)
        for folder in folders:
            os.mkdir(folder)
        copy_data_files(self._data_files, self._root, folders.work)
        return folders

    def _register(self, worker: Worker, warm: bool) -> Worker:
        """Keeps track of a new worker, and sends it its first message.

        If the controller dies before the cleaner is told, the worker sees its connection close
        and exits by itself.
        """
        with self._lock:
            if self._closed:
                cleaner.kill_worker(worker.pid)
            else:
                self._workers.add(worker)
                self._cleaner.started(worker.pid)
        request = {
            "do": "enter",
            "warm": warm,
            "variables": self._variables,
            "observe": self._observe,
            "stdout": worker.capture.stdout,
            "stderr": worker.capture.stderr,
            "mark": worker.capture.mark,
        }
        worker.send(request | worker.folders._asdict())
        return worker

    def _release(self, worker: Worker) -> None:
        """Releases what is held of a killed worker. One that will not die holds up nothing."""
        self._cleaner.ended(worker.pid, is_childless=worker.is_childless)
        worker.close()
        if not isinstance(worker.origin, Worker):
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.origin.wait(_DYING_SECONDS)
