"""`--cov`: has the workers measure coverage, and joins their data. Only they need coverage.py."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.run.pool import Pool
from doccheck.run.process import Worker, WorkerError
from doccheck.run.recipes import Frozen, Recipe, environment
from doccheck.worker import Message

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

    def __init__(self, sources: Sequence[Path], pool: Pool, settings: Settings) -> None:
        self._pool, self._recipe = pool, Recipe(Frozen(environment(settings)))
        self.stage = Frozen(
            do="measure",
            sources=tuple(map(os.path.realpath, sources)),
            project=os.getcwd(),
            folder=tempfile.mkdtemp(dir=pool.launcher.folder),
        )
        self._lost: set[str] = set()  # The ids of the examples whose lines were not saved.
        self._ask("begin_measuring")

    def save(self, example_id: str, worker: Worker, *, is_alive: bool) -> None:
        """Has a worker write down its lines, before it is ended."""
        with suppress(WorkerError):
            if is_alive:
                worker.ask({"do": "save_measured"})
                return
        self._lost.add(example_id)

    def finish(self) -> Measured:
        reply = self._ask("combine_measured")
        return Measured(Path(reply["file"]), reply["percent"], len(self._lost))

    def _ask(self, action: str) -> Message:
        try:
            with self._pool.worker(self._recipe) as worker:
                return worker.ask({**self.stage, "do": action}, _COMBINING_SECONDS)
        except WorkerError as error:
            if error.raised.get("missing_module") == "coverage":
                install = f"{self._pool.launcher.interpreter} -m pip install coverage"
                raise UsageError(f"--cov needs coverage.py: run `{install}`") from None
            unfinished = "" if error.raised else "coverage.py did not finish: "
            raise UsageError(f"--cov: {unfinished}{error.reason}") from None
