"""`--pdb`: judges each step as it ends, and opens a debugger in the worker at a failure."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from doccheck.model import Example, Outcome
from doccheck.run.process import Worker
from doccheck.worker import Message


class Console(Protocol):
    """The user's end of the debugger."""

    def announce(self, outcome: Outcome) -> None:
        """Shows the failures at which the debugger is about to open."""

    def write(self, text: str) -> None: ...

    def read_line(self) -> str:
        """A line with its line end, or nothing at the end of the input."""


class Debugging:
    """The debugger of one run, whose examples run one at a time.

    Args:
        final: Makes a verdict final, which marks the failures that the baseline accepts.

    Attributes:
        has_quit: Whether the user has left the debugger with `quit`.
    """

    def __init__(self, console: Console, final: Callable[[Outcome], Outcome]) -> None:
        self._console, self._final = console, final
        self.has_quit = False
        # Whoever uses the console holds this, since the ranks of an example run side by side.
        self._turn = threading.RLock()
        # The debugger opens once for each failing step, on the first rank that fails there.
        self._seen: defaultdict[Example, set[int | None]] = defaultdict(set)

    def relay(self, worker: Worker, message: Message) -> bool:
        """Passes on the debugger's input or output. False if the message is about neither."""
        with self._turn:
            if "write" in message:
                self._console.write(message["write"])
            elif "read" in message:
                worker.send({"line": self._console.read_line()})
            elif "quit" in message:
                self.has_quit = True
        return not message.keys().isdisjoint(("write", "read", "quit"))

    def after_step(self, worker: Worker, so_far: Outcome, rank: Message | None) -> None:
        """The worker waits until this tells it to go on or to open the debugger."""
        with self._turn:
            seen = self._seen[so_far.example]
            unseen = {failure.step for failure in so_far.failures} - seen
            seen |= unseen
            failures = self._final(so_far).failures if unseen else ()
            new = [found for found in failures if found.step in unseen and not found.baselined]
            if not new or self.has_quit:
                worker.send({"do": "go on"})
                return
            if rank:
                who = f"rank {rank['number']}"
                new = [replace(found, reason=f"{who}: {found.reason}") for found in new]
            self._console.announce(so_far.with_failures(new))
            worker.send({"do": "debug"})
            while self.relay(worker, worker.receive(math.inf)):
                continue

    def close_for(self, example: Example) -> None:
        """Waits until the user has left the debugger, and opens no other for this example."""
        with self._turn:
            self._seen[example].update(range(len(example.steps)))
