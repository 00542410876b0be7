"""`--pdb` for several ranks, which have to take turns at the one terminal."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace

from doccheck.model import Outcome
from doccheck.run.debugging import Debugging, FailureWatcher
from doccheck.run.process import Message, Worker
from doccheck.run.ranks.rank import Rank
from doccheck.run.ranks.verdict import named
from doccheck.run.transcript import Transcript, Watcher


class SharedDebugger:
    """Opens the debugger once for each failing statement, on the first rank that fails there."""

    def __init__(self, debugging: Debugging | None) -> None:
        self._debugging = debugging
        self._turn = threading.RLock()
        self._first_to_fail: dict[int | None, Rank] = {}
        self._is_closed = False

    def watcher(self, rank: Rank, judge: Callable[[Transcript], Outcome]) -> Watcher | None:
        if not (self._debugging and rank.worker):
            return None

        def own_failures(so_far: Transcript) -> Outcome:
            outcome = judge(so_far)
            failures = [
                named(one, f"rank {rank.number}")
                for one in outcome.failures
                if not self._is_closed and self._first_to_fail.setdefault(one.step, rank) is rank
            ]
            return (
                outcome.with_failures(failures)
                if failures
                else replace(outcome, failure=None, later_failures=())
            )

        return _InTurn(self._turn, self._debugging, rank.worker, own_failures)

    def close(self) -> None:
        """Waits until the user has left the debugger, and opens no other."""
        with self._turn:
            self._is_closed = True


class _InTurn(FailureWatcher):
    def __init__(
        self,
        turn: threading.RLock,
        debugging: Debugging,
        worker: Worker,
        judge: Callable[[Transcript], Outcome],
    ) -> None:
        super().__init__(debugging, worker, judge)
        self._turn = turn

    def relay(self, message: Message) -> bool:
        with self._turn:
            return super().relay(message)

    def after_step(self, so_far: Transcript) -> None:
        with self._turn:
            super().after_step(so_far)
