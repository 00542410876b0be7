"""`--pdb`: judges each step as it ends, and opens a debugger in the worker at a failure."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from doccheck.model import Outcome
from doccheck.run.process import Message, Worker
from doccheck.run.transcript import Transcript


class Console(Protocol):
    """The user's end of the debugger."""

    def announce(self, outcome: Outcome) -> None:
        """Shows the failures at which the debugger is about to open."""

    def write(self, text: str) -> None: ...

    def read_line(self) -> str:
        """A line with its line end, or nothing at the end of the input."""


@dataclass
class Debugging:
    """What the examples of a run share. They run one at a time.

    Attributes:
        final: Makes a verdict final, which marks the failures that the baseline accepts.
        has_quit: Whether the user has left the debugger with `quit`.
        turn: Held by whoever uses the console, since the ranks of an example run side by side.
    """

    console: Console
    final: Callable[[Outcome], Outcome]
    has_quit: bool = False
    turn: threading.RLock = field(default_factory=threading.RLock)


class FailureWatcher:
    """Watches one example. `judge` gives the verdict on as much of it as has run."""

    def __init__(
        self, debugging: Debugging, worker: Worker, judge: Callable[[Transcript], Outcome]
    ) -> None:
        self._debugging, self._worker, self._judge = debugging, worker, judge
        self._failures_seen = 0

    def relay(self, message: Message) -> bool:
        """Passes on the debugger's input or output. False if the message is about neither."""
        with self._debugging.turn:
            if "write" in message:
                self._debugging.console.write(message["write"])
            elif "read" in message:
                self._worker.send({"line": self._debugging.console.read_line()})
            elif "quit" in message:
                self._debugging.has_quit = True
        return not message.keys().isdisjoint(("write", "read", "quit"))

    def after_step(self, so_far: Transcript) -> None:
        """The worker waits until this tells it to go on or to open the debugger."""
        with self._debugging.turn:
            outcome, new = self._judge(so_far), []
            if len(outcome.failures) > self._failures_seen:
                unseen = self._debugging.final(outcome).failures[self._failures_seen :]
                new = [failure for failure in unseen if not failure.baselined]
                self._failures_seen = len(outcome.failures)
            if not new or self._debugging.has_quit:
                self._worker.send({"do": "go on"})
                return
            self._debugging.console.announce(outcome.with_failures(new))
            self._worker.send({"do": "debug"})
            while self.relay(self._worker.receive(math.inf)):
                continue
