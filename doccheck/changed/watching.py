"""Waits until something changes that a run depends on. It polls, which works on any file system."""

import os
import time
from collections.abc import Callable, Collection, Iterable

from doccheck.changed.inputs import Input, States
from doccheck.worker.origins import is_installed

_PAUSE_SECONDS = 0.2
# In a large tree the pauses grow, so that looking takes at most a tenth of the time.
_PAUSE_PER_LOOK = 10
# An example may change what it reads, through a child process say, and then never comes to rest.
_MOST_RUNS_IN_A_ROW = 3


class Watch:
    """Watches source files, and what the examples were seen to depend on.

    Args:
        sources: Finds the files for which each save counts.
        reports: The files that the run itself writes.
    """

    def __init__(self, sources: Callable[[], Iterable[str]], reports: Collection[str]) -> None:
        self._sources, self._reports = sources, reports
        self._digests: dict[str, list[str]] = {}
        self._saves = self._look(())
        self._runs_in_a_row = 0

    def wait(self, inputs: Collection[Input]) -> list[str]:
        """The paths that are not as the last run met them, once they have stopped changing."""
        written = {*self._reports, *(seen.name for seen in inputs if seen.kind == "written")}
        written |= set(map(os.path.dirname, written))
        met = {
            seen
            for seen in inputs
            if seen.is_path and not is_installed(seen.name)
            if seen.kind in ("module", "named") or seen.name not in written
        }
        last = self._look(met)
        self._runs_in_a_row = self._runs_in_a_row + 1 if met - last else 0
        if self._runs_in_a_row > _MOST_RUNS_IN_A_ROW:
            met, self._runs_in_a_row = last - _saves_in(last), 0
        known, pause = self._saves | met, _PAUSE_SECONDS
        while True:
            time.sleep(pause)
            started, now = time.monotonic(), self._look(met)
            if now == last != known:
                self._saves = _saves_in(now)
                return sorted({differing.name for differing in now ^ known})
            last, pause = now, max(_PAUSE_SECONDS, (time.monotonic() - started) * _PAUSE_PER_LOOK)

    def _look(self, inputs: Iterable[Input]) -> set[Input]:
        saves = [Input("stamp", path) for path in self._sources() if path not in self._reports]
        return set(map(States({}, self._digests).now, [*saves, *inputs]))


def _saves_in(inputs: Iterable[Input]) -> set[Input]:
    return {seen for seen in inputs if seen.kind == "stamp"}
