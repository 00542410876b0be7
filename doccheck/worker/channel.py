"""The worker's connection to the controller, and its captured output."""

import contextlib
import json
import os
import socket
import sys

from . import Message

try:
    import ctypes

    libc = ctypes.CDLL(None)
except (ImportError, OSError, TypeError):
    libc = None  # type: ignore[assignment]


class Channel:
    """JSON messages, one a line, on descriptors that the checked code does not know of."""

    def __init__(self) -> None:
        """Takes over standard input and output, and leaves the null device in their place."""
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        self._buffer = bytearray()
        self._pid = os.getpid()
        self._socket: socket.socket | None = None

    def receive(self) -> Message:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if self._socket:
                data, self._descriptors, _, _ = socket.recv_fds(self._socket, 1 << 12, 1)
            else:
                data = os.read(self._incoming, 1 << 16)
            if not data:
                os._exit(0)
            self._buffer += data
        message: Message = json.loads(self._buffer[:end])
        del self._buffer[: end + 1]
        return message

    def send(self, message: Message) -> None:
        if _getpid() != self._pid:
            os._exit(0)  # The example forked, and the copy has come back out of its statement.
        # The leading line end sets the message apart from what a start-up hook has printed.
        _write_all(self._outgoing, f"\n{_dumps(message)}\n")

    def ask(self, message: Message) -> Message:
        self.send(message)
        return self.receive()

    def accept_sockets(self) -> None:
        """From now on a message may come with a socket, for `fork`."""
        self._socket = socket.socket(fileno=self._incoming)
        self._socket.setblocking(True)  # A start-up hook may have set a default time-out.

    def fork(self) -> int:
        """`os.fork`. The copy talks on the socket that came with the last message."""
        [connection] = self._descriptors
        if not (pid := os.fork()):
            self._pid = os.getpid()
            for descriptor in (self._incoming, self._outgoing):
                os.dup2(connection, descriptor, inheritable=False)
        os.close(connection)
        return pid


# These are looked up now, so that an example which patches them cannot garble its own report.
_dumps, _write, _getpid = json.JSONEncoder().encode, os.write, os.getpid


def _write_all(descriptor: int, text: str) -> None:
    data = memoryview(text.encode(errors="backslashreplace"))
    while data:
        data = data[_write(descriptor, data) :]


class MarkedOutput:
    """Redirects descriptors 1 and 2, which also catches what C code and child processes write.

    Marks tell the controller where a step ends, and which parts are the values of expressions.
    """

    def __init__(self, stdout: str, stderr: str, mark: str) -> None:
        self._flush()
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file, errors = os.open(stdout, flags, 0o600), os.open(stderr, flags, 0o600)
        os.dup2(self._file, 1)
        os.dup2(errors, 2)
        os.close(errors)
        self._mark, self._pid = f"\0{mark}", _getpid()

    def end_step(self) -> None:
        self._flush()
        if _getpid() == self._pid:
            _write_all(self._file, f"{self._mark}.")

    def write_value(self, text: str) -> None:
        self._flush()
        _write_all(self._file, f"{self._mark}|{text}{self._mark}|")

    def close(self) -> None:
        os.close(self._file)

    @staticmethod
    def _flush() -> None:
        for stream in (sys.stdout, sys.__stdout__):
            with contextlib.suppress(Exception):
                stream.flush()  # type: ignore[union-attr]
        if libc:
            libc.fflush(None)
