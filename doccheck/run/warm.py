"""Supplies workers that have been through the stages of a recipe: new interpreters, or forks.

A stage that several examples share is done once, in a *warm process*. Warm processes fork from one
another, and each example is a fork of the deepest one that it can use.
"""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from doccheck.config import Settings
from doccheck.model import Status, limits
from doccheck.run.folders import Listing, listing
from doccheck.run.launcher import Launcher
from doccheck.run.process import Worker, WorkerEndedError
from doccheck.run.slowdowns import Slowdowns
from doccheck.run.stages import Recipe, StageError, Stages

# How often to try a fork, if warm processes keep dying, before starting a new interpreter.
_ATTEMPTS = 3
_NO_SLOT = -1  # No example holds this slot, so none uses a process that belongs to it.


class WorkerSource:
    """Starts a new interpreter for each worker, which goes through all stages itself."""

    def __init__(self, launcher: Launcher, settings: Settings, slowdowns: Slowdowns) -> None:
        self._launcher, self._slowdowns = launcher, slowdowns
        self._seconds = settings.timeout + limits.IMPORT_GRACE_SECONDS

    def expect(self, stages: Stages) -> None:
        """Announces one later use of these stages."""

    def release(self, stages: Stages) -> None:
        """Says that one announced use is over."""

    def warm_up(self, recipe: Recipe) -> None:
        """Does ahead of time what can be done for the first stage of a recipe."""

    @contextmanager
    def worker(self, recipe: Recipe) -> Iterator[Worker]:
        """A worker that is ready, and is ended afterwards. Raises StageError if a stage fails."""
        with ExitStack() as lifetime:
            worker, done = self._start(recipe, lifetime)
            lifetime.callback(self._launcher.end, worker)
            self.prepare(worker, recipe.stages[done:])
            yield worker

    def _start(self, recipe: Recipe, lifetime: ExitStack) -> tuple[Worker, int]:
        """A new worker, and how many of the stages it has behind it."""
        return self._launcher.spawn(dict(recipe.environment)), 0

    def prepare(self, worker: Worker, stages: Stages) -> None:
        """Takes a worker through further stages."""
        for stage in stages:
            try:
                reply = worker.ask(stage, self._seconds)
            except WorkerEndedError as ended:
                status = Status.TIMEOUT if ended.status is Status.TIMEOUT else Status.ERROR
                stderr = worker.capture.stderr_tail()
                raise StageError(stage, status, ended.reason, {}, stderr) from None
            if error := reply.get("error"):
                stderr = worker.capture.stderr_tail()
                raise StageError(stage, Status.ERROR, error["message"], error, stderr)
            for name in reply.get("not_installed", ()):
                self._slowdowns.cannot_preload(name)


@dataclass(eq=False)
class _Warm:
    """The warm process for some stages.

    Its forks get folders of their own, unless its imports depend on the paths of its folders. It
    then *lends* those: its forks work there one at a time, each on a fresh copy of the files. So
    each running example holds a numbered *slot*, and each slot needs its own process that lends.

    Attributes:
        worker: The process, once it is built, and unless it cannot be forked.
        slot: The slot that it belongs to. None if all may use it.
        modules: What it has imported.
        files: What its folders held when it was built.
    """

    stages: Stages
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_built: bool = False
    worker: Worker | None = None
    failure: StageError | None = None
    slot: int | None = None
    modules: frozenset[str] = frozenset()
    files: Listing = field(default_factory=dict)


class WarmProcesses(WorkerSource):
    """Forks each worker. A warm process is made only where it pays, and kept just long enough."""

    def __init__(self, launcher: Launcher, settings: Settings, slowdowns: Slowdowns) -> None:
        super().__init__(launcher, settings, slowdowns)
        self._lock = threading.Lock()
        self._warm: dict[Stages, dict[object, _Warm]] = {}
        self._uses: Counter[Stages] = Counter()
        self._taken_slots: set[int] = set()

    def expect(self, stages: Stages) -> None:
        with self._lock:
            self._uses.update(_prefixes(stages))

    def release(self, stages: Stages) -> None:
        unused: list[_Warm] = []
        with self._lock:
            # Ending a warm process ends its forks, so the deepest goes first.
            for prefix in reversed(_prefixes(stages)):
                self._uses[prefix] -= 1
                if self._uses[prefix] <= 0:
                    unused += self._warm.pop(prefix, {}).values()
        for warm in unused:
            if warm.worker:
                self._launcher.end(warm.worker)

    def warm_up(self, recipe: Recipe) -> None:
        with suppress(StageError, WorkerEndedError):
            self._get_or_build(recipe, recipe.stages[:1], None)

    def _start(self, recipe: Recipe, lifetime: ExitStack) -> tuple[Worker, int]:
        with self._lock:
            slot = next(number for number in itertools.count() if number not in self._taken_slots)
            self._taken_slots.add(slot)
        lifetime.callback(self._taken_slots.remove, slot)
        for _ in range(_ATTEMPTS):
            with suppress(WorkerEndedError):
                if not (warm := self._deepest(recipe, slot)):
                    break
                return self._fork(warm), len(warm.stages)
        return super()._start(recipe, lifetime)

    def _deepest(self, recipe: Recipe, slot: int) -> _Warm | None:
        """The warm process that has the most of the recipe's stages behind it."""
        deepest = None
        for stages in _prefixes(recipe.stages):
            if deepest and not self._is_worth_warming(stages, deepest):
                continue
            warm = self._get_or_build(recipe, stages, deepest)
            if warm.worker and not self._claim(warm, warm.worker, slot):
                warm = self._get_or_build(recipe, stages, deepest, slot)
            if not warm.worker:
                break
            deepest = warm
        return deepest

    def _is_worth_warming(self, stages: Stages, parent: _Warm) -> bool:
        """Whether a warm process for these stages exists, or would save repeating an import."""
        is_imported = stages[-1].get("name") in parent.modules
        return stages in self._warm or (self._uses[stages] > 1 and not is_imported)

    def _claim(self, warm: _Warm, worker: Worker, slot: int) -> bool:
        """Whether a slot may use a warm process. One that lends goes to the first that asks."""
        with warm.lock:
            if warm.slot is None and worker.saved:
                warm.slot = slot
            elif warm.slot is None and listing(*worker.folders) != warm.files:
                # An import has kept such a path after all, and an example has written there. No
                # later example may find that file.
                warm.slot = _NO_SLOT
            return warm.slot in (None, slot)

    def _get_or_build(
        self, recipe: Recipe, stages: Stages, parent: _Warm | None, slot: int | None = None
    ) -> _Warm:
        """The warm process for these stages, or a slot's own copy of it. It is built only once."""
        key = parent.worker if parent else recipe.environment, slot
        with self._lock:
            warm = self._warm.setdefault(stages, {}).setdefault(key, _Warm(stages, slot=slot))
        with warm.lock:
            if not warm.is_built and self._has_room():
                self._build(warm, recipe, parent)
                warm.is_built = True
        if warm.failure:
            raise warm.failure.with_traceback(None)
        return warm

    def _has_room(self) -> bool:
        """Whether the limit on open files allows for another warm process."""
        with self._lock:
            groups = self._warm.values()
            alive = sum(bool(warm.worker) for group in groups for warm in group.values())
        return alive + self._launcher.jobs <= self._launcher.most_warm  # Each job may build one.

    def _build(self, warm: _Warm, recipe: Recipe, parent: _Warm | None) -> None:
        if parent:
            worker = self._fork(parent, to_warm=True)
        else:
            worker = self._launcher.spawn(dict(recipe.environment), warm=True)
        try:
            files_before = listing(worker.folders.work)
            self.prepare(worker, warm.stages[len(parent.stages) if parent else 0 :])
            state = worker.ask({"do": "freeze"})
            if "error" in state:
                state["obstacles"] = [f"a fault ({state['error']['message']})"]
            if state["obstacles"]:
                self._slowdowns.cannot_fork(warm.stages[-1], state["obstacles"])
                return
            needs_paths = state["asked_for_folder"] or listing(worker.folders.work) != files_before
            if needs_paths or warm.slot is not None or (parent and parent.slot is not None):
                self._launcher.save_folders(worker)
            warm.modules, warm.files = frozenset(state["modules"]), listing(*worker.folders)
            warm.worker = worker
        except StageError as failure:
            warm.failure = failure
        finally:
            if not warm.worker:
                self._launcher.end(worker)

    def _fork(self, warm: _Warm, *, to_warm: bool = False) -> Worker:
        """Raises WorkerEndedError if the warm process has died. It is then built again."""
        if worker := warm.worker:
            with suppress(WorkerEndedError):
                return self._launcher.fork(worker, warm=to_warm)
            with warm.lock:
                if warm.worker is worker:
                    warm.worker, warm.is_built = None, False
            self._launcher.end(worker)
        raise WorkerEndedError(Status.CRASHED, "the warm process died")


def _prefixes(stages: Stages) -> list[Stages]:
    return [stages[:length] for length in range(1, len(stages) + 1)]
