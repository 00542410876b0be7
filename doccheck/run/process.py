"""The controller's handle on one worker process: its messages, its output and its end."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import Any

from doccheck.changed.record import Observed as Observed
from doccheck.model import Status, limits
from doccheck.run.folders import Folders

Message = dict[str, Any]
# How often the controller checks that a silent worker is alive and within its limits.
_TICK_SECONDS = 0.05
# Most messages come this soon. Watching the output meanwhile would only wake the controller more.
_SOON_SECONDS = 0.005
# On Linux, `> /dev/stdout` opens the output again, which would empty a file.
_USES_PIPE = sys.platform == "linux"
# Unlike the default selector, these two use up no file descriptor.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class WorkerEndedError(Exception):
    """The worker gave no answer: it died, hung or printed too much."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Capture:
    """What a worker writes to standard output and standard error.

    The worker puts marks into its output: one after the setup, one after each step, and two
    around each value.
    """

    def __init__(self, stem: str, *, is_pipe: bool = _USES_PIPE) -> None:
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
        with contextlib.suppress(OSError, ValueError):  # A stopped run has closed the file.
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
        if self.stderr_size():
            with contextlib.suppress(OSError):
                os.truncate(self.stderr, 0)

    def steps(self) -> list[list[str]]:
        """The output of each finished step, in pieces: printed text and shown values by turns."""
        # A child process on Windows ends its lines with CRLF.
        text = self._output.decode(errors="replace").replace("\r\n", "\n")
        return [step.split(f"\0{self.mark}|") for step in text.split(f"\0{self.mark}.")[1:-1]]

    def stderr_size(self) -> int:
        with contextlib.suppress(OSError):
            return os.path.getsize(self.stderr)
        return 0

    def stderr_tail(self) -> str:
        if size := self.stderr_size():
            with contextlib.suppress(OSError), open(self.stderr, "rb") as file:
                file.seek(max(size - limits.REPORT_CHARACTERS, 0))
                return file.read(limits.REPORT_CHARACTERS).decode(errors="replace")
        return ""

    def close(self) -> None:
        self.file.close()
        for path in (self.stdout, self.stderr):
            with contextlib.suppress(OSError):
                os.unlink(path)


class Worker:
    """A worker process.

    Attributes:
        origin: The warm process that it was forked from, or the new interpreter that it is.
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
        self.saved: Folders | None = None
        self.is_childless = self.is_reusable = False
        self.observed: Observed | None = origin.observed if isinstance(origin, Worker) else None
        self.has_gpu: bool = isinstance(origin, Worker) and origin.has_gpu
        self.lock = threading.RLock()
        self._connection = connection
        self._buffer = bytearray()
        self._messages, self._messages_or_output = _Selector(), _Selector()
        self._messages.register(connection, selectors.EVENT_READ)
        self._messages_or_output.register(connection, selectors.EVENT_READ)
        if capture.is_pipe:
            self._messages_or_output.register(capture.file, selectors.EVENT_READ)
        connection.settimeout(limits.IMPORT_GRACE_SECONDS)

    def send(self, message: Message) -> None:
        if self.is_reusable and message["do"] in ("import", "example"):
            # Checked code runs again, and may start or break anything.
            self.is_childless = self.is_reusable = False
        # If the worker is gone, `receive` will say how it went.
        with contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(message).encode() + b"\n")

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
                    with contextlib.suppress(ValueError):
                        return self._take_state(json.loads(text.decode()))
            searched = len(self._buffer)
            if not self._read() and time.monotonic() > deadline:
                raise WorkerEndedError(Status.TIMEOUT, f"still running after {seconds:g} s")

    def ask(self, message: Message, seconds: float = limits.IMPORT_GRACE_SECONDS) -> Message:
        with self.lock:
            self.send(message)
            return self.receive(seconds)

    def fork(self, connection: socket.socket) -> int:
        """Has this worker fork a copy that talks on `connection`, and returns its process id."""
        with self.lock:
            with contextlib.suppress(OSError):
                socket.send_fds(self._connection, [b'{"do": "fork"}\n'], [connection.fileno()])
            reply = self.receive(limits.IMPORT_GRACE_SECONDS)
        if "pid" not in reply:
            raise WorkerEndedError(Status.CRASHED, reply["error"]["message"])
        return int(reply["pid"])

    def read_output(self, stderr_size: int = 0) -> None:
        if self.capture.read() + stderr_size > limits.OUTPUT_BYTES:
            raise WorkerEndedError(
                Status.FAILED, f"printed more than {limits.OUTPUT_BYTES // limits.MIB} MiB"
            )

    def close(self) -> None:
        self._connection.close()
        self.capture.close()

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
        with contextlib.suppress(WorkerEndedError):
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
                raise WorkerEndedError(Status.CRASHED, self._cause_of_death())
        with contextlib.suppress(OSError):
            if data := self._connection.recv(1 << 16):
                self._buffer += data
                return True
        raise WorkerEndedError(Status.CRASHED, self._cause_of_death())

    def _wait(self, seconds: float) -> bool:
        """Whether the connection has become readable. It empties the pipe, which could block."""
        deadline = time.monotonic() + seconds
        try:
            if self._messages.select(_SOON_SECONDS):
                return True
            while (left := deadline - time.monotonic()) > 0:
                ready = self._messages_or_output.select(left)
                if any(key.fileobj is self._connection for key, _ in ready):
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
                with contextlib.suppress(ValueError):
                    return f"the process was killed by {signal.Signals(-code).name}"
                return f"the process was killed by signal {-code}"
        return "the process stopped reporting"


def socket_for_pipes(process: subprocess.Popen[bytes]) -> socket.socket:
    """A socket that stands for a process's pipes. Windows cannot wait on a pipe with a limit."""
    ours, theirs = socket.socketpair()
    assert process.stdin and process.stdout
    stdin, stdout = process.stdin, process.stdout

    def to_process() -> None:
        with contextlib.suppress(OSError), stdin:
            while data := theirs.recv(1 << 16):
                stdin.write(data)
                stdin.flush()

    def from_process() -> None:
        with contextlib.suppress(OSError), stdout:
            while data := os.read(stdout.fileno(), 1 << 16):
                theirs.sendall(data)
        with contextlib.suppress(OSError), theirs:
            theirs.shutdown(socket.SHUT_RDWR)

    for pump in (to_process, from_process):
        threading.Thread(target=pump, daemon=True).start()
    return ours
