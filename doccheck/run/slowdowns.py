"""Notices when examples pay for the same import again and again, and says what would help."""

from __future__ import annotations

import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from doccheck.config import Settings
from doccheck.run.process import Message

_SHARED_ADVICE = "`--isolation shared` imports once for each core"
_LEAST_REPEATS = 3
# Advice is given once repeated imports have cost this much. It names each module that has cost
# at least a tenth of it.
_LOST_SECONDS = 2.0


class Slowdowns:
    def __init__(self, settings: Settings, *, can_fork: bool) -> None:
        self._settings, self._can_fork = settings, can_fork
        self._lock = threading.Lock()
        self._notes: dict[str, str] = {}  # The first note of each kind.
        self._reported_count = 0
        self._import_times: defaultdict[str, list[float]] = defaultdict(list)

    def new_notes(self, *, is_over: bool) -> list[str]:
        """The notes since the last call. Advice on imports waits for the end, to be complete."""
        with self._lock:
            if is_over and self._settings.isolation == "fork":
                self._advise_on_imports()
            notes = list(self._notes.values())[self._reported_count :]
            self._reported_count = len(self._notes)
        return notes

    def cannot_fork(self, stage: Message, obstacles: Sequence[str]) -> None:
        """A stage has left something behind that forks would share or lose."""
        if self._settings.isolation == "fork":
            what = f"importing {stage['name']}" if "name" in stage else f"the {stage['do']}"
            self._note(
                "fork",
                f"{what} leaves {' and '.join(obstacles)} behind, which a fork cannot copy, "
                f"so every example has to import it again; {_SHARED_ADVICE}",
            )

    def cannot_preload(self, module: str) -> None:
        self._note(f"preload {module}", f"`preload` names {module}, which is not installed")

    def imported(self, module: str, seconds: float) -> None:
        """A statement of an example took that long, and imported this module last."""
        top, *parts = module.split(".")
        public = [top, *takewhile(lambda part: not part.startswith("_"), parts)]
        with self._lock:
            self._import_times[".".join(public)].append(seconds)

    def _note(self, kind: str, text: str) -> None:
        with self._lock:
            self._notes.setdefault(kind, text)

    def _advise_on_imports(self) -> None:
        lost = {}
        for module, times in self._import_times.items():
            # A statement may do other work too, so the quickest one tells what the import costs.
            seconds = min(times) * (len(times) - 1)
            if len(times) > _LEAST_REPEATS and seconds >= _LOST_SECONDS / 10:
                lost[module] = seconds
        if sum(lost.values()) < _LOST_SECONDS:
            return
        modules = json.dumps([*self._settings.preload, *sorted(lost)])
        remedy = f"`preload = {modules}` imports them once" if self._can_fork else _SHARED_ADVICE
        self._notes.setdefault(
            "import", f"examples spent {sum(lost.values()):.0f} s on the same imports; {remedy}"
        )
