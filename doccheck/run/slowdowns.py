"""Notices when examples pay for the same import again and again, and says so once."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence

from doccheck.run.process import Message

_SHARED = "`--isolation shared` imports once for each core"
_LEAST_REPEATS = 3
_LOST_SECONDS = 2.0


class Slowdowns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._notes: dict[str, str] = {}  # The first note of each kind.
        self._given = 0
        self._imports: defaultdict[str, list[float]] = defaultdict(list)

    def new_notes(self) -> list[str]:
        with self._lock:
            notes, self._given = list(self._notes.values())[self._given :], len(self._notes)
        return notes

    def cannot_fork(self, stage: Message, obstacles: Sequence[str]) -> None:
        """A stage has left something behind that forks would share or lose."""
        what = f"importing {stage['name']}" if stage["do"] == "import" else "the setup"
        with self._lock:
            self._notes.setdefault(
                "fork",
                f"{what} leaves {' and '.join(obstacles)} behind, which a fork cannot copy, so every example has to "
                f"import it again; {_SHARED}",
            )

    def imported(self, package: str, seconds: float, *, can_preload: bool) -> None:
        """A statement that imported a package took that long."""
        with self._lock:
            times = self._imports[package]
            times.append(seconds)
            # A statement may do other work too, so the quickest one tells what the import costs.
            if len(times) > _LEAST_REPEATS and min(times) * (len(times) - 1) >= _LOST_SECONDS:
                advice = (
                    "name it in `preload` or import it first in `setup`; or " if can_preload else ""
                )
                cost = f"examples keep importing {package}, at {min(times):.1f} s each time"
                self._notes.setdefault("import", f"{cost}: {advice}{_SHARED}")
