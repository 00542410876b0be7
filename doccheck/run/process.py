"""The controller's handle on one worker process."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from doccheck.model import Status, limits

Message = dict[str, Any]
_TICK_SECONDS = 0.05


class WorkerEndedError(Exception):
    """The worker gave no answer: it died, hung or printed too much."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Worker:
    """A worker, its scratch folder and the files that catch its output.

    Args:
        connection: Carries messages both ways.
        exit_code: Gives the process's exit code, or None while it lives or where that is not known.
    """

    def __init__(self, pid: int, connection: socket.socket, folder: Path, exit_code: Callable[[], int | None]) -> None:
        self.pid, self.folder = pid, folder
        self.stdout, self.stderr = folder.with_suffix(".out"), folder.with_suffix(".err")
        self._connection, self._exit_code = connection, exit_code
        self._buffer = bytearray()
        self._lock = threading.Lock()

    def send(self, message: Message) -> None:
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
                with contextlib.suppress(ValueError):
                    if text.startswith(b"{"):
                        return dict(json.loads(text))
            searched = len(self._buffer)
            if not self._read() and time.monotonic() > deadline:
                raise WorkerEndedError(Status.TIMEOUT, f"still running after {seconds:g} s")

    def ask(self, message: Message, seconds: float = limits.IMPORT_GRACE_SECONDS) -> Message:
        with self._lock:
            self.send(message)
            return self.receive(seconds)

    def fork(self, connection: socket.socket) -> int:
        """Makes this worker fork a copy that talks on `connection`, and returns its process id."""
        with self._lock:
            self.send({"do": "fork"})
            self.receive(limits.IMPORT_GRACE_SECONDS)
            with contextlib.suppress(OSError):
                socket.send_fds(self._connection, [b"."], [connection.fileno()])
            reply = self.receive(limits.IMPORT_GRACE_SECONDS)
        if "pid" not in reply:
            raise WorkerEndedError(Status.CRASHED, reply["error"]["message"])
        return int(reply["pid"])

    def exit_code_of(self, child: int) -> int | None:
        with contextlib.suppress(WorkerEndedError):
            return self.ask({"do": "exit_code", "pid": child}).get("code")
        return None

    def check_output_size(self) -> None:
        with contextlib.suppress(OSError):
            if self.stdout.stat().st_size + self.stderr.stat().st_size > limits.OUTPUT_BYTES:
                raise WorkerEndedError(Status.FAILED, f"printed more than {limits.OUTPUT_BYTES // limits.MIB} MiB")

    def stderr_tail(self) -> str:
        with contextlib.suppress(OSError), self.stderr.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - limits.REPORT_CHARACTERS, 0))
            return file.read(limits.REPORT_CHARACTERS).decode(errors="replace")
        return ""

    def close(self) -> None:
        self._connection.close()

    def _read(self) -> bool:
        """Waits one tick for data, and meanwhile sees that the worker lives and keeps to its limits."""
        try:
            self._connection.settimeout(_TICK_SECONDS)
            data = self._connection.recv(1 << 18)
        except TimeoutError:
            self.check_output_size()
            # A process that the example started can hold the connection open after the example has died.
            if self._exit_code() is None:
                return False
            data = self._unread()
        except OSError:
            data = b""
        if not data:
            raise WorkerEndedError(Status.CRASHED, self._cause_of_death())
        self._buffer += data
        return True

    def _unread(self) -> bytes:
        with contextlib.suppress(OSError):
            return self._connection.recv(1 << 18)
        return b""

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
