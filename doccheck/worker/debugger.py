"""Runs pdb for `--pdb`. A worker has no terminal, so pdb talks through the controller."""

from __future__ import annotations

import io
import sys
from contextlib import suppress
from types import CodeType, FrameType, TracebackType
from typing import Any

from .channel import Channel


class Debugger(io.TextIOBase):
    """Waits after each step until the controller has judged it. It is also pdb's terminal."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.error: BaseException | None = None  # What the last step raised.
        sys.breakpointhook = self._break

    def write(self, text: str) -> int:
        self._channel.send({"write": text})
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return str(self._channel.ask({"read": True})["line"])

    def after_step(self, namespace: dict[str, Any], code: CodeType | Exception) -> None:
        error, self.error = self.error, None
        if self._channel.receive()["do"] != "debug":
            return
        traceback = error and error.__traceback__
        while traceback and not traceback.tb_frame.f_code.co_filename.startswith("<example"):
            traceback = traceback.tb_next
        self._interact(None, traceback or _traceback_in(namespace, code))
        self._channel.send({"resumed": True})

    def _break(self, *arguments: object, **options: object) -> None:
        frame = sys._getframe(1)
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename.startswith("<example"):
            # The next line to stop at would be one of the worker's own.
            self._interact(frame, None)
        else:
            self._pdb().set_trace(frame)

    def _interact(self, frame: FrameType | None, traceback: TracebackType | None) -> None:
        pdb, usual = self._pdb(), (sys.stdin, sys.stdout, sys.stderr, sys.displayhook)
        sys.stdin = sys.stdout = sys.stderr = self
        sys.displayhook = sys.__displayhook__
        try:
            pdb.reset()
            with suppress(SystemExit):
                pdb.interaction(frame, traceback)
        finally:
            sys.stdin, sys.stdout, sys.stderr, sys.displayhook = usual

    def _pdb(self) -> Any:
        import pdb

        channel = self._channel

        class Pdb(pdb.Pdb):
            def set_quit(self) -> None:
                channel.send({"quit": True})
                self.set_continue()

        return Pdb(stdin=self, stdout=self, nosigint=True)  # type: ignore[arg-type]


def _traceback_in(namespace: dict[str, Any], code: CodeType | Exception) -> TracebackType:
    """Makes a frame with the example's names, since a statement with wrong output left none."""
    file = getattr(code, "co_filename", "<example>")
    frame = eval(compile("__import__('sys')._getframe()", file, "eval"), namespace)
    return TracebackType(None, frame, frame.f_lasti, frame.f_lineno)
