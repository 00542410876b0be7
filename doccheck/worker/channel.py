"""The worker's connection to the controller, and its captured output."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
from typing import Any

Message = dict[str, Any]

try:
    import ctypes

    libc = ctypes.CDLL(None)
except (ImportError, OSError, TypeError):
    libc = None  # type: ignore[assignment]


class Channel:
    """JSON messages, one a line, on descriptors that the checked code does not know of."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._buffer = bytearray()
        self._pid = os.getpid()

    def receive(self) -> Message:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            data = os.read(self._incoming, 1 << 16)
            if not data:
                os._exit(0)
            self._buffer += data
        message: Message = json.loads(self._buffer[:end])
        del self._buffer[: end + 1]
        return message

    def receive_descriptor(self) -> int:
        """Asks for a socket and takes it. Asking first keeps `receive` from reading the byte that it travels with."""
        self.send({})
        with socket.socket(fileno=os.dup(self._incoming)) as connection:
            connection.setblocking(True)
            descriptors = socket.recv_fds(connection, 1, 1)[1]
        if not descriptors:
            os._exit(0)
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]

    def send(self, message: Message) -> None:
        if _getpid() != self._pid:
            os._exit(0)  # The example forked, and the copy has come back out of its statement.
        # The leading line end sets the message apart from anything that a start-up hook has printed.
        data = memoryview(b"\n" + _dumps(message).encode() + b"\n")
        while data:
            data = data[_write(self._outgoing, data) :]

    def close(self) -> None:
        for descriptor in {self._incoming, self._outgoing}:
            os.close(descriptor)


# These are looked up now, so that an example which patches them cannot garble its own report.
_dumps, _write, _fstat, _getpid = json.JSONEncoder().encode, os.write, os.fstat, os.getpid


class Capture:
    """Sends descriptors 1 and 2 to files, which also catches what C code and child processes write."""

    def __init__(self, stdout: str, stderr: str) -> None:
        self._flush()
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file, errors = os.open(stdout, flags, 0o600), os.open(stderr, flags, 0o600)
        os.dup2(self._file, 1)
        os.dup2(errors, 2)
        os.close(errors)

    def position(self) -> int:
        self._flush()
        return _fstat(self._file).st_size

    def write(self, text: str) -> None:
        _write(self._file, text.encode(errors="backslashreplace"))

    def close(self) -> None:
        os.close(self._file)

    @staticmethod
    def _flush() -> None:
        for stream in (sys.stdout, sys.__stdout__):
            with contextlib.suppress(Exception):
                stream.flush()  # type: ignore[union-attr]
        if libc:
            libc.fflush(None)
