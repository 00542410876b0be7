"""`--cov`: has the workers measure coverage, and joins their data. Only they need coverage.py."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.run.launcher import Launcher
from doccheck.run.machine import environment
from doccheck.run.plan import Job
from doccheck.run.process import Message, Worker, WorkerEndedError
from doccheck.run.stages import Stage

_COMBINING_SECONDS = 600


class Measured(NamedTuple):
    """`lost` counts the examples whose lines could not be saved, as after a crash."""

    file: Path
    percent: float | None
    lost: int


class Measurement:
    """Making one checks that coverage.py is there and takes the project's settings.

    Attributes:
        stage: What a worker has to do before it imports anything.
    """

    def __init__(self, sources: Sequence[Path], launcher: Launcher, settings: Settings) -> None:
        self._launcher, self._settings = launcher, settings
        paths = tuple(map(os.path.realpath, sources))
        self.stage = Stage(
            do="measure", sources=paths, project=os.getcwd(), folder=launcher.new_folder()
        )
        self._lost: set[str] = set()  # The ids of the examples whose lines were not saved.
        self._ask("begin_measuring")

    def save(self, job: Job, worker: Worker, *, is_alive: bool) -> None:
        """Has a worker write down its lines, before it is ended."""
        with suppress(WorkerEndedError):
            if is_alive and "error" not in worker.ask({"do": "save_measured"}):
                return
        self._lost.add(job.example.id)

    def finish(self) -> Measured:
        reply = self._ask("combine_measured")
        return Measured(Path(reply["file"]), reply["percent"], len(self._lost))

    def _ask(self, action: str) -> Message:
        worker = self._launcher.spawn(environment(self._settings))
        try:
            reply = worker.ask({**self.stage, "do": action}, _COMBINING_SECONDS)
        except WorkerEndedError as ended:
            raise UsageError(f"--cov: coverage.py did not finish: {ended.reason}") from None
        finally:
            self._launcher.end(worker)
        if (error := reply.get("error")) and error["missing_module"] == "coverage":
            install = f"{self._launcher.interpreter} -m pip install coverage"
            raise UsageError(f"--cov needs coverage.py: run `{install}`")
        if error:
            raise UsageError(f"--cov: {error['message']}")
        return reply
