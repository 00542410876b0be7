"""Supplies workers that have imported what an example needs, at the price of a fork.

An example needs a few *stages*: the setup's imports, its top package, its module. Stages that several examples share
are done once, in a warm process, and warm processes fork from one another.

A warm process is *tied* to its folder if its imports depend on that path. Its forks then work there, one at a time. So
each running example holds a *seat*, and each seat has its own copy of a tied warm process.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from doccheck.config import Settings
from doccheck.model import Status, limits
from doccheck.run.launcher import Launcher
from doccheck.run.process import Message, StartOverError, Worker, WorkerEndedError
from doccheck.run.slowdowns import Slowdowns

# Importing these acts on the world or on the interpreter, in ways that hiding them does not undo.
_NEVER_PRELOADED = frozenset({"antigravity", "readline", "rlcompleter", "site"})
# Preloading pays off once examples have repeated about this many module loads.
_REPEATS_WORTH_PRELOADING = 40
_ATTEMPTS = 3
# These keep an import from starting a thread or CUDA: pyarrow's allocator, and `torch.cuda.is_available()`.
_KEEPING_FORKS = {
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}
_Result = TypeVar("_Result")


class Recipe(NamedTuple):
    """How to get a worker ready: its environment variables, and each stage as JSON."""

    environment: tuple[tuple[str, str], ...]
    stages: tuple[str, ...]


class StageError(Exception):
    """A stage raised, died or hung."""

    def __init__(
        self, stage: Message, status: Status, reason: str, error: Message, stderr: str
    ) -> None:
        super().__init__(reason)
        self.stage, self.status, self.reason, self.error, self.stderr = (
            stage,
            status,
            reason,
            error,
            stderr,
        )


@dataclass(eq=False)
class _Warm:
    """The warm process for some stages.

    Attributes:
        generations: The last is in use. Each has preloaded more than the one before, whose forks may still be running.
        inherits_preloads: Whether even the first generation has preloaded modules, which came with the fork.
        seat: The seat that it belongs to, if it is tied.
        wanted: How often its forks have imported each module that may be preloaded.
    """

    stages: tuple[str, ...]
    lock: threading.Lock = field(default_factory=threading.Lock)
    generations: list[Worker] = field(default_factory=list)
    is_usable: bool = True
    is_tied: bool = False
    inherits_preloads: bool = False
    seat: int | None = None
    failure: StageError | None = None
    modules: frozenset[str] = frozenset()
    wanted: Counter[str] = field(default_factory=Counter)
    preloaded: set[str] = field(default_factory=set)
    is_preloading: bool = False


class _Order(NamedTuple):
    """What a worker is wanted for. With `preloads` off, it must come from a process that has preloaded nothing."""

    recipe: Recipe
    seat: int | None
    preloads: bool


class WarmProcesses:
    def __init__(self, launcher: Launcher, settings: Settings) -> None:
        self._launcher = launcher
        self.can_fork = settings.isolation != "spawn" and sys.platform == "linux"
        self._minds_repeats = settings.isolation == "fork"
        self.slowdowns = Slowdowns()
        self._seconds = settings.timeout + limits.IMPORT_GRACE_SECONDS
        self._preloadable = (sys.stdlib_module_names - _NEVER_PRELOADED) | set(settings.preload)
        self._lock = threading.Lock()
        self._warm: dict[tuple[str, ...], dict[object, _Warm]] = {}
        self._users: Counter[tuple[str, ...]] = Counter()
        self._taken_seats: set[int] = set()
        self._not_preloaded: set[str] = (
            set()
        )  # The packages for which preloading was tried in vain.

    def expect(self, stages: tuple[str, ...]) -> None:
        """Announces one later use, so that a warm process is made only where it pays and is kept just long enough."""
        with self._lock:
            self._users.update(stages[:length] for length in range(1, len(stages) + 1))

    def start(self, recipe: Recipe) -> None:
        """Builds the first warm process of a recipe ahead of its use."""
        with contextlib.suppress(StageError, WorkerEndedError):
            if self.can_fork:
                self._obtain(_Order(recipe, None, preloads=False), recipe.stages[:1], None)

    def with_worker(
        self, recipe: Recipe, use: Callable[[Worker], _Result], *, preloads: bool = True
    ) -> _Result:
        """Calls `use` with a worker that has been through all stages, and again if that one has to start over."""
        try:
            with self._seat() as seat:
                with contextlib.suppress(StartOverError):
                    return self._fill(_Order(recipe, seat, preloads), use)
                return self._fill(_Order(recipe, seat, preloads=False), use)
        finally:
            self.release(recipe.stages)

    @contextlib.contextmanager
    def lease(self, recipe: Recipe) -> Iterator[Worker]:
        """A worker for many uses, none of which has to be announced. It has no preloaded modules."""
        with self._seat() as seat:
            worker, parent = self._fork_deepest(_Order(recipe, seat, preloads=False))
            self.expect(recipe.stages)  # Ending a warm process would end its forks.
            try:
                self.prepare(worker, recipe.stages[len(parent.stages) if parent else 0 :])
                yield worker
            finally:
                self._launcher.end(worker)
                self.release(recipe.stages)

    def note_import(self, package: str, seconds: float) -> None:
        """Takes note that a statement of an example has imported a package."""
        is_handled = self.can_fork and package in self._preloadable
        if self._minds_repeats and (not is_handled or package in self._not_preloaded):
            self.slowdowns.imported(package, seconds, can_preload=self.can_fork and not is_handled)

    @contextlib.contextmanager
    def _seat(self) -> Iterator[int]:
        with self._lock:
            seat = next(number for number in itertools.count() if number not in self._taken_seats)
            self._taken_seats.add(seat)
        try:
            yield seat
        finally:
            with self._lock:
                self._taken_seats.remove(seat)

    def _fill(self, order: _Order, use: Callable[[Worker], _Result]) -> _Result:
        worker, parent = self._fork_deepest(order)
        try:
            self.prepare(worker, order.recipe.stages[len(parent.stages) if parent else 0 :])
            result = use(worker)
        finally:
            self._launcher.end(worker)
        if parent and order.preloads and self._users[parent.stages] > 4:
            self._learn(parent, worker.imported)
        return result

    def _fork_deepest(self, order: _Order) -> tuple[Worker, _Warm | None]:
        """A new worker, and the warm process that it came from."""
        for _ in range(_ATTEMPTS if self.can_fork else 0):
            parent = None
            with contextlib.suppress(
                WorkerEndedError
            ):  # A warm process has died. It is built again.
                for stages in itertools.accumulate((stage,) for stage in order.recipe.stages):
                    if parent and not self._pays(stages, parent):
                        continue
                    warm = self._obtain(order, stages, parent)
                    if (
                        warm is None
                        or not warm.is_usable
                        or (warm.inherits_preloads and not order.preloads)
                    ):
                        break
                    parent = warm
                if parent is None:
                    break
                return self._fork(parent, -1 if order.preloads else 0), parent
        return self._spawn(order.recipe), None

    def _spawn(self, recipe: Recipe, *, warm: bool = False) -> Worker:
        return self._launcher.spawn(
            (_KEEPING_FORKS if self.can_fork else {}) | dict(recipe.environment), warm=warm
        )

    def _pays(self, stages: tuple[str, ...], parent: _Warm) -> bool:
        if stages in self._warm:
            return True
        return self._users[stages] > 1 and json.loads(stages[-1]).get("name") not in parent.modules

    def _has_room(self) -> bool:
        with self._lock:
            count = sum(
                len(warm.generations) for group in self._warm.values() for warm in group.values()
            )
        # Each job may be building one more.
        return count + self._launcher.jobs <= self._launcher.most_warm

    def _obtain(self, order: _Order, stages: tuple[str, ...], parent: _Warm | None) -> _Warm | None:
        """The warm process that all seats share or, if it is tied, this seat's own. None if there is no room for it."""
        for owner in (order.seat,) if parent and parent.is_tied else (None, order.seat):
            with self._lock:
                warm = self._warm.setdefault(stages, {}).setdefault(
                    (order.recipe.environment, owner), _Warm(stages)
                )
            with warm.lock:
                if warm.is_usable and not warm.generations and not warm.failure:
                    if not self._has_room():
                        return None
                    self._build(warm, order, parent)
                if warm.failure:
                    raise warm.failure.with_traceback(None)
                warm.seat = order.seat if warm.seat is None else warm.seat
                if not warm.is_tied or warm.seat == order.seat:
                    break
        return warm

    def _build(self, warm: _Warm, order: _Order, parent: _Warm | None) -> None:
        if parent:
            worker = self._fork(parent, -1 if order.preloads else 0, to_warm=True)
            warm.inherits_preloads = (
                parent.inherits_preloads or [worker.origin] != parent.generations[:1]
            )
        else:
            worker = self._spawn(order.recipe, warm=True)
        try:
            self.prepare(worker, warm.stages[len(parent.stages) if parent else 0 :])
            state = self._freeze(worker, parent)
            warm.is_usable = not state["obstacles"]
            if not warm.is_usable and self._minds_repeats:
                self.slowdowns.cannot_fork(json.loads(warm.stages[-1]), state["obstacles"])
            if warm.is_usable:
                warm.modules, warm.is_tied = frozenset(state["modules"]), worker.saved is not None
                warm.generations = [worker]
        except StageError as failure:
            warm.failure = failure
        finally:
            if worker not in warm.generations:
                self._launcher.end(worker)
        if parent and warm.generations and self._users[parent.stages] > self._users[warm.stages]:
            self._learn(parent, worker.imported)

    def _freeze(self, worker: Worker, parent: _Warm | None) -> Message:
        """Turns a worker into a warm process, unless its report names obstacles: what its forks would share or lose."""
        state = worker.ask({"do": "freeze"})
        if "error" in state:
            return {"obstacles": [f"a fault ({state['error']['message']})"]}
        if not state["obstacles"] and (state["needs_folder"] or (parent and parent.is_tied)):
            self._launcher.save_folders(worker)
        return state

    def _fork(self, warm: _Warm, generation: int, *, to_warm: bool = False) -> Worker:
        generations = warm.generations
        try:
            return self._launcher.fork(generations[generation], warm=to_warm)
        except (WorkerEndedError, IndexError):
            if warm.generations is generations:
                warm.generations, warm.preloaded = [], set()
            for worker in generations:
                self._launcher.end(worker)
            raise WorkerEndedError(Status.CRASHED, "the warm process died") from None

    def prepare(self, worker: Worker, stages: Sequence[str]) -> None:
        """Takes a worker through further stages."""
        for stage in map(json.loads, stages):
            try:
                error = worker.ask(stage, self._seconds).get("error")
            except WorkerEndedError as ended:
                status = Status.TIMEOUT if ended.status is Status.TIMEOUT else Status.ERROR
                raise StageError(
                    stage, status, ended.reason, {}, worker.capture.stderr_tail()
                ) from None
            if error:
                raise StageError(
                    stage, Status.ERROR, error["message"], error, worker.capture.stderr_tail()
                )

    def _learn(self, warm: _Warm, imported: list[str]) -> None:
        """Preloads the modules that the forks of a warm process keep importing."""
        with self._lock:
            allowed = (name for name in imported if name.partition(".")[0] in self._preloadable)
            warm.wanted.update(name for name in allowed if name not in warm.preloaded)
            repeated = {name: count - 1 for name, count in warm.wanted.items() if count > 1}
            if warm.is_preloading or sum(repeated.values()) < _REPEATS_WORTH_PRELOADING:
                return
            warm.is_preloading = True
            warm.preloaded.update(repeated)
            for name in repeated:
                del warm.wanted[name]
        with contextlib.suppress(WorkerEndedError, StartOverError):
            if self._has_room():
                self._preload(warm, list(repeated))
        warm.is_preloading = False

    def _preload(self, warm: _Warm, modules: list[str]) -> None:
        generations, worker = warm.generations, self._fork(warm, -1, to_warm=True)
        try:
            reply = worker.ask({"do": "preload", "modules": modules}, self._seconds)
            # An example would miss what an import prints, and must not be tied to a folder by modules that it lacks.
            is_quiet = "error" not in reply and not worker.capture.read()
            if (
                is_quiet
                and not self._freeze(worker, warm)["obstacles"]
                and warm.is_tied == bool(worker.saved)
            ):
                generations.append(worker)
        finally:
            if worker not in generations:
                self._not_preloaded.update(name.partition(".")[0] for name in modules)
                self._launcher.end(worker)

    def release(self, stages: tuple[str, ...]) -> None:
        """Takes back one announced use, and ends the warm processes that no further one needs."""
        prefixes = [stages[:length] for length in range(len(stages), 0, -1)]
        with self._lock:
            self._users.subtract(prefixes)
            unused = [self._warm.pop(prefix, {}) for prefix in prefixes if self._users[prefix] <= 0]
        for warm in (warm for group in unused for warm in group.values()):
            for worker in warm.generations:
                self._launcher.end(worker)
