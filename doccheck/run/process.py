"""Worker processes: starts them, talks to them, and makes sure that none outlives the run."""

from __future__ import annotations

import itertools
import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from doccheck.changed.inputs import Observed
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Status, limits
from doccheck.run import cleaner
from doccheck.run.folders import Folders, copy_data_files, data_files
from doccheck.worker import Message

# How often the controller checks that a silent worker is alive and within its limits.
_TICK_SECONDS = 0.05
# Most messages come this soon. Watching the output meanwhile would only wake the controller more.
_SOON_SECONDS = 0.005
# On Linux, `> /dev/stdout` opens the output again, which would empty a file.
_USES_PIPE = sys.platform == "linux"
# Unlike the default selector, these two use up no file descriptor.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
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


@dataclass(eq=False)
class WorkerError(Exception):
    """A worker did not do what it was asked: it raised, died, hung or printed too much.

    Attributes:
        raised: The worker's description of the exception, if there was one.
        stage: The stage of imports at which it happened, if it did at one.
    """

    status: Status
    reason: str
    raised: Message = field(default_factory=dict)
    stage: Message = field(default_factory=dict)
    stderr: str = ""


def first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]


class Capture:
    """What a worker writes to standard output and standard error.

    The worker puts marks into its output: one after the setup, one after each step, and two
    around each value.
    """

    def __init__(self, stem: str, *, is_pipe: bool) -> None:
        self.stdout, self.stderr = f"{stem}.out", f"{stem}.err"
        self.mark = os.urandom(6).hex()
        self.is_pipe = is_pipe
        self._output = bytearray()
        self._cleared = 0
        if self.is_pipe:
            os.mkfifo(self.stdout)
        # A pipe that is open at both ends neither waits for the worker nor ever ends.
        flags = os.O_RDWR | (os.O_NONBLOCK if self.is_pipe else os.O_CREAT)
        flags |= getattr(os, "O_BINARY", 0)
        self.file = os.fdopen(os.open(self.stdout, flags, 0o600), "rb", buffering=0)

    def read(self) -> int:
        """Takes in what has been written, up to the limit, and returns the size of all of it."""
        with suppress(OSError, ValueError):  # A stopped run has closed the file.
            if not self.is_pipe:
                # Once it has met the end, a C runtime may read on only after a seek.
                self.file.seek(self._cleared + len(self._output))
            while len(self._output) <= limits.OUTPUT_BYTES and (data := self.file.read(1 << 16)):
                self._output += data
        return len(self._output)

    def clear(self) -> None:
        """Forgets what has been written, before the worker's next example."""
        self._cleared += len(self._output)
        self._output.clear()
        with suppress(OSError):
            os.truncate(self.stderr, 0)

    def steps(self) -> list[list[str]]:
        """The output of each finished step, in pieces: printed text and shown values by turns."""
        # A child process on Windows ends its lines with CRLF.
        text = self._output.decode(errors="replace").replace("\r\n", "\n")
        return [step.split(f"\0{self.mark}|") for step in text.split(f"\0{self.mark}.")[1:-1]]

    def stderr_size(self) -> int:
        with suppress(OSError):
            return os.path.getsize(self.stderr)
        return 0

    def stderr_tail(self) -> str:
        if size := self.stderr_size():
            with suppress(OSError), open(self.stderr, "rb") as file:
                file.seek(max(size - limits.REPORT_CHARACTERS, 0))
                return file.read(limits.REPORT_CHARACTERS).decode(errors="replace")
        return ""

    def close(self) -> None:
        self.file.close()
        for path in (self.stdout, self.stderr):
            with suppress(OSError):
                os.unlink(path)


class Worker:
    """The controller's handle on one worker process.

    Attributes:
        origin: The warm process that it was forked from, or the new interpreter that it is.
        stages: The stages of imports that it has been through.
        saved: If it is a warm process that lends its folders to its forks, their saved content.
        is_childless: Whether it has said that it left no process running.
        is_reusable: Whether it has said that it can run another example.
        observed: What it has depended on, if it was told to observe that.
        has_gpu: Whether it can see a GPU. That is busy until it and its descendants have ended.
    """

    def __init__(
        self,
        pid: int,
        connection: socket.socket,
        folders: Folders,
        capture: Capture,
        origin: Worker | subprocess.Popen[bytes],
    ) -> None:
        self.pid, self.folders, self.capture, self.origin = pid, folders, capture, origin
        self.stages: tuple[Message, ...] = origin.stages if isinstance(origin, Worker) else ()
        self.observed: Observed | None = origin.observed if isinstance(origin, Worker) else None
        self.has_gpu: bool = isinstance(origin, Worker) and origin.has_gpu
        self.saved: Folders | None = None
        self.is_childless = self.is_reusable = False
        self.lock = threading.RLock()
        self.connection = connection
        self._buffer = bytearray()
        self._messages, self._messages_or_output = _Selector(), _Selector()
        self._messages.register(connection, selectors.EVENT_READ)
        self._messages_or_output.register(connection, selectors.EVENT_READ)
        if capture.is_pipe:
            self._messages_or_output.register(capture.file, selectors.EVENT_READ)
        connection.settimeout(limits.IMPORT_GRACE_SECONDS)

    def ask(
        self,
        request: Message,
        seconds: float = limits.IMPORT_GRACE_SECONDS,
        *,
        passing: socket.socket | None = None,
    ) -> Message:
        """The reply to a request. Raises WorkerError if there is none, or if the worker raised."""
        with self.lock:
            self.send(request, passing)
            reply = self.receive(seconds)
        if raised := reply.get("error"):
            raise WorkerError(Status.ERROR, raised["message"], raised)
        return reply

    def send(self, message: Message, passing: socket.socket | None = None) -> None:
        """Sends a message, and hands over the socket `passing` with it."""
        line = json.dumps(message).encode() + b"\n"
        with suppress(OSError):  # If the worker is gone, `receive` will say how it went.
            if passing:
                socket.send_fds(self.connection, [line], [passing.fileno()])
            else:
                self.connection.sendall(line)

    def receive(self, seconds: float, started: float | None = None) -> Message:
        """The next message, at most `seconds` after `started`."""
        deadline = (started or time.monotonic()) + seconds
        searched = 0
        while True:
            while (end := self._buffer.find(b"\n", searched)) >= 0:
                text, searched = self._buffer[:end], 0
                del self._buffer[: end + 1]
                # Anything else was printed by a start-up hook of the interpreter.
                if text.startswith(b"{"):
                    with suppress(ValueError):
                        return self._take_state(json.loads(text.decode()))
            searched = len(self._buffer)
            if not self._read() and time.monotonic() > deadline:
                raise WorkerError(Status.TIMEOUT, f"still running after {seconds:g} s")

    def read_output(self, stderr_size: int = 0) -> None:
        if self.capture.read() + stderr_size > limits.OUTPUT_BYTES:
            raise WorkerError(
                Status.FAILED, f"printed more than {limits.OUTPUT_BYTES // limits.MIB} MiB"
            )

    def _take_state(self, message: Message) -> Message:
        """Keeps what a message says about the worker itself, and returns the rest."""
        self.is_childless = message.pop("childless", self.is_childless)
        self.is_reusable = message.pop("reusable", self.is_reusable)
        if seen := message.pop("observed", None):
            self.observed = Observed(self.observed, **seen)
        return message

    def _exit_code(self) -> int | None:
        """None while the process lives, or where the code is not known."""
        if not isinstance(self.origin, Worker):
            return self.origin.poll()
        with suppress(WorkerError):
            return self.origin.ask({"do": "exit_code", "pid": self.pid}).get("code")
        return None

    def _read(self) -> bool:
        """Waits one tick for a message, and sees that the worker lives and keeps to its limits."""
        if not self._wait(_TICK_SECONDS):
            self.read_output(self.capture.stderr_size())
            # A child of the example can hold the connection open after the example has died.
            if self._exit_code() is None:
                return False
            if not self._wait(_TICK_SECONDS):
                raise WorkerError(Status.CRASHED, self._cause_of_death())
        with suppress(OSError):
            if data := self.connection.recv(1 << 16):
                self._buffer += data
                return True
        raise WorkerError(Status.CRASHED, self._cause_of_death())

    def _wait(self, seconds: float) -> bool:
        """Whether the connection has become readable. It empties the pipe, which could block."""
        deadline = time.monotonic() + seconds
        try:
            if self._messages.select(_SOON_SECONDS):
                return True
            while (left := deadline - time.monotonic()) > 0:
                ready = self._messages_or_output.select(left)
                if any(key.fileobj is self.connection for key, _ in ready):
                    return True
                self.read_output()
        except OSError:
            return True  # The run was stopped, and the connection is closed.
        return False

    def _cause_of_death(self) -> str:
        # The connection closes a moment before the exit code is to be had.
        for pause in (0.001, 0.004, 0.015, 0.08, 0.2, 0.7):
            time.sleep(pause)
            if (code := self._exit_code()) is not None:
                if code >= 0:
                    return f"the process exited with code {code}"
                with suppress(ValueError):
                    return f"the process was killed by {signal.Signals(-code).name}"
                return f"the process was killed by signal {-code}"
        return "the process stopped reporting"


class Launcher:
    """The one place where processes start and end.

    Attributes:
        jobs: How many examples may run at once.
        most_warm: How many warm processes may live beside them.
        folder: A scratch folder that lasts as long as the run.
        workers: Those that have yet to be ended.
        is_observing: Whether each new worker is to report what it depends on.
    """

    def __init__(self, settings: Settings) -> None:
        self.interpreter = _find_interpreter(settings)
        free = _free_descriptors() - _SPARE_DESCRIPTORS
        affordable = free // (_JOB_DESCRIPTORS + 2 * _WARM_DESCRIPTORS)
        self.jobs = max(min(settings.processes, affordable), 1)
        self.most_warm = (free - self.jobs * _JOB_DESCRIPTORS) // _WARM_DESCRIPTORS
        self._root, self.data_files = settings.root, data_files(settings)
        # On macOS the usual folder has a long path, and a socket's path must fit 104 bytes.
        prefix = "dc-" if sys.platform == "darwin" else "doccheck-"
        self.folder = os.path.abspath(tempfile.mkdtemp(prefix=prefix))
        self._cleaner = cleaner.Cleaner(self.folder)
        in_use = [name for name in _TEMPORARY_VARIABLES if name == "TMPDIR" or name in os.environ]
        self._variables = [] if settings.env.keys() & _TEMPORARY_VARIABLES else in_use
        self._numbers = itertools.count()
        self._lock, self._spawning = threading.Lock(), threading.Lock()
        self.workers: set[Worker] = set()
        self._closed = False
        self.is_observing = False

    def spawn(self, environment: Mapping[str, str], *, warm: bool = False) -> Worker:
        """A new interpreter. Only one started as a warm process can fork."""
        # They start one at a time, because starting takes several descriptors for a moment.
        with self._spawning:
            stem = self._new_stem()
            folders, capture = self._new_folders(stem), Capture(stem, is_pipe=_USES_PIPE)
            ours, theirs = socket.socketpair() if warm else (None, None)
            with open(capture.stderr, "ab") as stderr, theirs or nullcontext():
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
        worker = Worker(process.pid, ours or _socket_for_pipes(process), folders, capture, process)
        worker.has_gpu = environment.get("CUDA_VISIBLE_DEVICES") != ""
        return self._register(worker, warm)

    def fork(self, parent: Worker, *, warm: bool = False) -> Worker:
        """A copy of a warm process. If that lends its folders, one copy may work at a time."""
        stem = self._new_stem()
        folders = parent.folders.restored(parent.saved) if parent.saved else self._new_folders(stem)
        ours, theirs = socket.socketpair()
        # Until the fork is known as a worker, `end` would take it for a leftover. Hence the lock.
        with theirs, parent.lock:
            try:
                pid = parent.ask({"do": "fork"}, passing=theirs)["pid"]
            except WorkerError:
                ours.close()
                raise
            return self._register(
                Worker(pid, ours, folders, Capture(stem, is_pipe=_USES_PIPE), parent), warm
            )

    def save_folders(self, worker: Worker) -> None:
        """Sets a warm process's folders aside. Its forks then get copies, at the same paths."""
        worker.saved = Folders.at(self._new_stem())
        for folder, aside in zip(worker.folders, worker.saved, strict=True):
            os.rename(folder, aside)

    def end(self, worker: Worker) -> None:
        with self._lock:
            if worker not in self.workers:
                return
            self.workers.remove(worker)
        frees_gpu = worker.has_gpu and not self._closed  # After the run, nothing waits for it.
        cleaner.kill_worker(worker.pid, is_childless=worker.is_childless, has_gpu=frees_gpu)
        origin = worker.origin
        if not isinstance(origin, Worker):
            with suppress(subprocess.TimeoutExpired):  # One that will not die holds up nothing.
                origin.wait(_DYING_SECONDS)
        elif not worker.is_childless and origin in self.workers and not self._closed:
            # If the worker has crashed, its warm process has adopted what it left running.
            with origin.lock:
                spared = {other.pid for other in self.workers.copy()}
                cleaner.kill_descendants(origin.pid, spared, has_gpu=frees_gpu)
        self._cleaner.tell("ended" if worker.is_childless else "ended-with-children", worker.pid)
        worker.connection.close()
        worker.capture.close()
        for folder in worker.saved or worker.folders:
            cleaner.remove_folder(folder)

    def close(self) -> None:
        with self._spawning, self._lock:
            self._closed = True
        for worker in sorted(self.workers.copy(), key=lambda worker: worker.is_childless):
            self.end(worker)
        self._cleaner.finish()

    def _new_stem(self) -> str:
        """An unused path in the run's folder. A worker's files add their suffixes to it."""
        with self._lock:
            if self._closed:
                raise WorkerError(Status.CRASHED, "the run was stopped")
            if not os.path.isdir(self.folder):
                os.makedirs(self.folder)  # An example has removed it.
            return f"{self.folder}{os.sep}{next(self._numbers)}"

    def _new_folders(self, stem: str) -> Folders:
        folders = Folders.at(stem)
        for folder in folders:
            os.mkdir(folder)
        copy_data_files(self.data_files, self._root, folders.work)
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
                self.workers.add(worker)
                self._cleaner.tell("started", worker.pid)
        observe = None
        if self.is_observing:
            observe = {"scratch": [self.folder, os.path.realpath(self.folder)]}
        request = {
            "do": "enter",
            "warm": warm,
            "variables": self._variables,
            "observe": observe,
            "stdout": worker.capture.stdout,
            "stderr": worker.capture.stderr,
            "mark": worker.capture.mark,
        }
        worker.send(request | worker.folders._asdict())
        return worker


def _find_interpreter(settings: Settings) -> str:
    venvs = (settings.root / ".venv", Path.cwd() / ".venv") if settings.use_venv else ()
    given = settings.python or str(next(filter(Path.is_dir, venvs), sys.executable))
    inside = os.path.join(given, "bin", "python"), os.path.join(given, "Scripts", "python.exe")
    found = next(filter(None, map(shutil.which, (given, *inside))), None)
    if found is None:
        raise UsageError(f"--python {given}: no such interpreter or virtual environment")
    return os.path.abspath(found)


def _free_descriptors() -> int:
    """How many more files `ulimit -n` lets this process open."""
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            return limit - len(os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ())
    return sys.maxsize


def _socket_for_pipes(process: subprocess.Popen[bytes]) -> socket.socket:
    """A socket that stands for a process's pipes. Windows cannot wait on a pipe with a limit."""
    ours, theirs = socket.socketpair()
    assert process.stdin and process.stdout
    stdin, stdout = process.stdin, process.stdout

    def to_process() -> None:
        with suppress(OSError), stdin:
            while data := theirs.recv(1 << 16):
                stdin.write(data)
                stdin.flush()

    def from_process() -> None:
        with suppress(OSError), stdout:
            while data := os.read(stdout.fileno(), 1 << 16):
                theirs.sendall(data)
        with suppress(OSError), theirs:
            theirs.shutdown(socket.SHUT_RDWR)

    for pump in (to_process, from_process):
        threading.Thread(target=pump, daemon=True).start()
    return ours
