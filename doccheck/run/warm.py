"""Supplies workers that have imported what an example needs, at the price of a fork.

An example needs a few *stages*: the setup's imports, its top package, its module. Stages that several examples share
are done once, in a warm process, and those fork from one another. A worker ends up in the same state whether
it did a stage itself or inherited it, so verdicts do not depend on isolation mode or on what else runs.
"""

from __future__ import annotations

import contextlib
import json
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from doccheck.model import Status, limits
from doccheck.run.launcher import Launcher
from doccheck.run.process import Message, Worker, WorkerEndedError
from doccheck.settings import Settings

# Importing these does something that an example could notice.
_NEVER_PRELOADED = frozenset({"antigravity", "this", "readline", "rlcompleter", "site", "__hello__", "__phello__"})
# A new warm process pays off once examples have repeated about this many module loads.
_REPEATS_WORTH_PRELOADING = 40
_ATTEMPTS = 3


class Recipe(NamedTuple):
    """How to get a worker ready: its environment variables, and each stage as JSON."""

    environment: tuple[tuple[str, str], ...]
    stages: tuple[str, ...]


class StageError(Exception):
    """A stage raised, died or hung."""

    def __init__(self, stage: Message, status: Status, reason: str, error: Message, stderr: str) -> None:
        super().__init__(reason)
        self.stage, self.status, self.reason, self.error, self.stderr = stage, status, reason, error, stderr


@dataclass(eq=False)
class _Warm:
    lock: threading.Lock = field(default_factory=threading.Lock)
    # The last is the one in use. Each has preloaded more than the one before, whose children may still be running.
    generations: list[Worker] = field(default_factory=list)
    usable: bool = True
    failure: StageError | None = None
    modules: frozenset[str] = frozenset()
    wanted: Counter[str] = field(default_factory=Counter)
    preloaded: set[str] = field(default_factory=set)
    preloading: bool = False


class WarmProcesses:
    def __init__(self, launcher: Launcher, settings: Settings) -> None:
        self._launcher = launcher
        self._can_fork = settings.isolation == "fork" and sys.platform == "linux"
        self._seconds = settings.timeout + limits.IMPORT_GRACE_SECONDS
        self._preloadable = (sys.stdlib_module_names - _NEVER_PRELOADED) | set(settings.preload)
        self._lock = threading.Lock()
        self._warm: dict[tuple[str, ...], dict[object, _Warm]] = {}
        self._users: Counter[tuple[str, ...]] = Counter()

    def expect(self, stages: tuple[str, ...]) -> None:
        """Announces one later use, so that a warm process is made only where it pays and is kept just long enough."""
        with self._lock:
            self._users.update(stages[:length] for length in range(1, len(stages) + 1))

    def start(self, recipe: Recipe) -> None:
        """Builds the first warm process of a recipe ahead of its use."""
        with contextlib.suppress(StageError, WorkerEndedError):
            if self._can_fork:
                self._warm_process(recipe, 1, None, 0)

    @contextlib.contextmanager
    def worker(self, recipe: Recipe, *, plain: bool = False) -> Iterator[tuple[Worker, list[str]]]:
        """A worker that has been through all stages, and a list in which to put the modules that it then imports.

        Args:
            plain: Fork only from the first warm, as it was before it preloaded anything.
        """
        imported: list[str] = []
        try:
            worker, parent, done = self._fork_deepest(recipe, plain)
            try:
                self._prepare(worker, recipe.stages[done:])
                yield worker, imported
            finally:
                self._launcher.end(worker)
            if parent and self._users[recipe.stages[:done]] > 4:
                self._learn(parent, imported)
        finally:
            self._release(recipe.stages)

    def _fork_deepest(self, recipe: Recipe, plain: bool) -> tuple[Worker, _Warm | None, int]:
        """A new worker, the warm process that it came from, and how many stages that had done."""
        for _ in range(_ATTEMPTS if self._can_fork else 0):
            parent, done = None, 0
            try:
                for length in range(1, len(recipe.stages) + 1):
                    if parent and (plain or not self._pays(recipe.stages[:length], parent)):
                        continue
                    warm = self._warm_process(recipe, length, parent, done)
                    if not warm.usable:
                        break
                    parent, done = warm, length
                if parent is None:
                    break
                return self._fork(parent, 0 if plain else -1), parent, done
            except WorkerEndedError:
                continue  # A warm process has died. It is built again.
        return self._launcher.spawn(dict(recipe.environment)), None, 0

    def _pays(self, stages: tuple[str, ...], parent: _Warm) -> bool:
        if stages in self._warm:
            return True
        return self._users[stages] > 1 and json.loads(stages[-1]).get("name") not in parent.modules

    def _fork(self, warm: _Warm, generation: int = -1, *, to_warm: bool = False) -> Worker:
        generations = warm.generations
        try:
            return self._launcher.fork(generations[generation], warm=to_warm)
        except (WorkerEndedError, IndexError):
            if warm.generations is generations:
                warm.generations, warm.preloaded = [], set()
            for worker in generations:
                self._launcher.end(worker)
            raise WorkerEndedError(Status.CRASHED, "the warm process died") from None

    def _warm_process(self, recipe: Recipe, length: int, parent: _Warm | None, done: int) -> _Warm:
        with self._lock:
            warm = self._warm.setdefault(recipe.stages[:length], {}).setdefault(recipe.environment, _Warm())
        with warm.lock:
            if warm.usable and not warm.generations and not warm.failure:
                environment = dict(recipe.environment)
                worker = self._fork(parent, to_warm=True) if parent else self._launcher.spawn(environment, warm=True)
                try:
                    self._prepare(worker, recipe.stages[done:length])
                    state = worker.ask({"do": "freeze"})
                    warm.usable = state.get("safe", False)
                except StageError as failure:
                    warm.failure = failure
                if warm.usable and not warm.failure:
                    warm.generations, warm.modules = [worker], frozenset(state["modules"])
                    if parent and self._users[recipe.stages[:done]] > self._users[recipe.stages[:length]]:
                        self._learn(parent, state["imported"])
                else:
                    self._launcher.end(worker)
        if warm.failure:
            raise warm.failure.with_traceback(None)
        return warm

    def _prepare(self, worker: Worker, stages: Sequence[str]) -> None:
        for stage in map(json.loads, stages):
            try:
                error = worker.ask(stage, self._seconds).get("error")
            except WorkerEndedError as ended:
                status = Status.TIMEOUT if ended.status is Status.TIMEOUT else Status.ERROR
                raise StageError(stage, status, ended.reason, {}, worker.stderr_tail()) from None
            if error:
                raise StageError(stage, Status.ERROR, error["message"], error, worker.stderr_tail())

    def _learn(self, warm: _Warm, imported: list[str]) -> None:
        """Preloads the modules that a warm process's children keep importing."""
        with self._lock:
            allowed = (name for name in imported if name.partition(".")[0] in self._preloadable)
            warm.wanted.update(name for name in allowed if name not in warm.preloaded)
            repeated = {name: count - 1 for name, count in warm.wanted.items() if count > 1}
            if warm.preloading or sum(repeated.values()) < _REPEATS_WORTH_PRELOADING:
                return
            warm.preloading = True
            warm.preloaded.update(repeated)
            for name in repeated:
                del warm.wanted[name]
        with contextlib.suppress(WorkerEndedError):
            generations, worker = warm.generations, self._fork(warm, to_warm=True)
            reply = worker.ask({"do": "preload", "modules": list(repeated)}, self._seconds)
            if "error" not in reply and worker.ask({"do": "freeze"}).get("safe"):
                generations.append(worker)
            else:
                self._launcher.end(worker)
        warm.preloading = False

    def _release(self, stages: tuple[str, ...]) -> None:
        prefixes = [stages[:length] for length in range(len(stages), 0, -1)]
        with self._lock:
            self._users.subtract(prefixes)
            unused = [self._warm.pop(prefix, {}) for prefix in prefixes if self._users[prefix] <= 0]
        for warm in (warm for by_environment in unused for warm in by_environment.values()):
            for worker in warm.generations:
                self._launcher.end(worker)
