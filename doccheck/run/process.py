"""The controller's handle on one worker process."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import threading
import time
from typing import Any

from doccheck.changed.record import Observed as Observed
from doccheck.model import Status, limits
from doccheck.run.capture import Capture
from doccheck.run.folders import Folders

Message = dict[str, Any]
_TICK_SECONDS = 0.05
# Neither of these takes a descriptor of its own.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class WorkerEndedError(Exception):
    """The worker gave no answer: it died, hung or printed too much."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Worker:
    """A worker process.

    Attributes:
        origin: The warm process that it was forked from, or the new interpreter that it is.
        saved: For a warm process whose forks need the very paths of its folders: what those must hold.
        is_childless: Whether it has said that it left no process running.
        is_reusable: Whether it has said that it can run another example.
        observed: What it has depended on, if it was told to observe that.
        has_gpu: Whether it can see a GPU, which is then not free until it and its descendants have ended.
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
        self._selector = _Selector()
        for source in (connection, capture.file) if capture.is_pipe else (connection,):
            self._selector.register(source, selectors.EVENT_READ)

    def send(self, message: Message) -> None:
        if self.is_reusable and message["do"] in ("import", "example"):
            self.is_childless = self.is_reusable = (
                False  # Checked code runs again, and may start or break anything.
            )
        # If the worker is gone, `receive` will say how it went.
        with contextlib.suppress(OSError):
            self._connection.settimeout(limits.IMPORT_GRACE_SECONDS)
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float, started: float | None = None) -> Message:
        """The next message, at most `seconds` after `started`."""
        deadline = (started or time.monotonic()) + seconds
        searched = 0
        while True:
            while (end := self._buffer.find(b"\n", searched)) >= 0:
                text, searched = self._buffer[:end], 0
                del self._buffer[: end + 1]
                if text.startswith(b"{"):
                    with contextlib.suppress(ValueError):
                        return self._noted(json.loads(text.decode()))
            searched = len(self._buffer)
            if not self._read() and time.monotonic() > deadline:
                raise WorkerEndedError(Status.TIMEOUT, f"still running after {seconds:g} s")

    def ask(self, message: Message, seconds: float = limits.IMPORT_GRACE_SECONDS) -> Message:
        with self.lock:
            self.send(message)
            return self.receive(seconds)

    def fork(self, connection: socket.socket) -> int:
        """Makes this worker fork a copy that talks on `connection`, and returns its process id."""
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

    def _noted(self, message: Message) -> Message:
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
        """Waits one tick for a message, and meanwhile sees that the worker lives and keeps to its limits."""
        if not self._wait(_TICK_SECONDS):
            self.read_output(self.capture.stderr_size())
            # A process that the example started can hold the connection open after the example has died.
            if self._exit_code() is None:
                return False
        data = b""
        with contextlib.suppress(OSError):
            self._connection.settimeout(_TICK_SECONDS)
            data = self._connection.recv(1 << 18)
        if not data:
            raise WorkerEndedError(Status.CRASHED, self._cause_of_death())
        self._buffer += data
        return True

    def _wait(self, seconds: float) -> bool:
        """Whether the connection has become readable. Output is taken in meanwhile, or a full pipe would block."""
        deadline = time.monotonic() + seconds
        try:
            while (left := deadline - time.monotonic()) > 0:
                if any(key.fileobj is self._connection for key, _ in self._selector.select(left)):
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


def bridge(process: subprocess.Popen[bytes]) -> socket.socket:
    """A socket that stands for a process's pipes, on which not every system can wait with a time-out."""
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
