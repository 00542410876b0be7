"""Supplies workers that have been through the stages of a recipe: new interpreters, or forks.

A stage that several examples share is done once, in a *warm process*. Warm processes fork from one
another, and each example is a fork of the deepest one that it can use. Where examples still repeat
an import, a note says what would help.
"""

import itertools
import json
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

from doccheck.config import Settings
from doccheck.model import Status, limits
from doccheck.run.folders import Listing, listing
from doccheck.run.process import Launcher, Worker, WorkerError
from doccheck.run.recipes import Recipe, Stages

# How often to try a fork, if warm processes keep dying, before starting a new interpreter.
_ATTEMPTS = 3
_NO_SLOT = -1  # No example holds this slot, so none uses a process that belongs to it.
_SHARED_ADVICE = "`--isolation shared` imports once for each core"
_LEAST_REPEATS = 3
# Advice is given once repeated imports have cost this much. It names each module that has cost
# at least a tenth of it.
_LOST_SECONDS = 2.0


@dataclass(eq=False)
class _Warm:
    """The warm process for some stages.

    Its forks get folders of their own, unless its imports depend on the paths of its folders. It
    then *lends* those: its forks work there one at a time, each on a fresh copy of the files. So
    each running example holds a numbered *slot*, and each slot needs its own process that lends.

    Attributes:
        slot: The slot that it belongs to. None if all may use it.
        worker: The process, once it is built, and unless it cannot be forked.
        failure: What went wrong at one of its stages.
        modules: What it has imported.
        files: What its folders held when it was built.
    """

    slot: int | None
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_built: bool = False
    worker: Worker | None = None
    failure: WorkerError | None = None
    modules: frozenset[str] = frozenset()
    files: Listing = field(default_factory=dict)

    def claim(self, slot: int) -> bool:
        """Whether a slot may use it. One that lends goes to the first that asks."""
        with self.lock:
            if self.worker and self.slot is None:
                if self.worker.saved:
                    self.slot = slot
                elif listing(*self.worker.folders) != self.files:
                    # An import has kept such a path after all, and an example has written there.
                    # No later example may find that file.
                    self.slot = _NO_SLOT
            return self.slot in (None, slot)


class Pool:
    """A warm process is made only where it pays, and kept just long enough.

    Attributes:
        seconds: How long an import may take.
        can_fork: Whether the settings and the system allow for warm processes.
        notes: What slows the run down. It holds the first note of each kind.
    """

    def __init__(self, launcher: Launcher, settings: Settings) -> None:
        self.launcher, self._settings = launcher, settings
        self.seconds = settings.timeout + limits.IMPORT_GRACE_SECONDS
        self.notes: dict[str, str] = {}
        self.can_fork = settings.isolation != "spawn" and sys.platform == "linux"
        self._lock = threading.Lock()
        self._warm: dict[Stages, dict[object, _Warm]] = {}
        self._uses: Counter[Stages] = Counter()
        self._taken_slots: set[int] = set()
        self._import_times: defaultdict[str, list[float]] = defaultdict(list)

    def expect(self, stages: Stages) -> None:
        """Announces one later use of these stages."""
        with self._lock:
            self._uses.update(_prefixes(stages))

    def release(self, stages: Stages) -> None:
        """Says that one announced use is over."""
        unused: list[_Warm] = []
        with self._lock:
            # Ending a warm process ends its forks, so the deepest goes first.
            for prefix in reversed(_prefixes(stages)):
                self._uses[prefix] -= 1
                if self._uses[prefix] <= 0:
                    unused += self._warm.pop(prefix, {}).values()
        for warm in unused:
            if warm.worker:
                self.launcher.end(warm.worker)

    def warm_up(self, recipe: Recipe) -> None:
        """Does the first stage of a recipe ahead of time."""
        if self.can_fork:
            self._warm_process(recipe, recipe.stages[:1], None)

    @contextmanager
    def worker(self, recipe: Recipe) -> Iterator[Worker]:
        """A worker that is ready, and is ended afterwards. Raises WorkerError if a stage fails."""
        with self._lock:
            slot = next(number for number in itertools.count() if number not in self._taken_slots)
            self._taken_slots.add(slot)
        with ExitStack() as lifetime:
            lifetime.callback(self._taken_slots.remove, slot)
            worker = self._fork_for(recipe, slot) or self.launcher.spawn(recipe.environment)
            lifetime.callback(self.launcher.end, worker)
            self.prepare(worker, recipe.stages)
            yield worker

    def prepare(self, worker: Worker, stages: Stages) -> None:
        """Takes a worker through those of the stages that it does not have behind it."""
        for stage in stages:
            if stage in worker.stages:
                continue
            try:
                reply = worker.ask(stage, self.seconds)
            except WorkerError as error:
                status = Status.TIMEOUT if error.status is Status.TIMEOUT else Status.ERROR
                stderr = worker.capture.stderr_tail()
                raise replace(error, status=status, stage=stage, stderr=stderr) from None
            for name in reply.get("not_installed", ()):
                self.notes[f"preload {name}"] = f"`preload` names {name}, which is not installed"
        worker.stages = stages

    # Warm processes

    def _fork_for(self, recipe: Recipe, slot: int) -> Worker | None:
        """None where it takes a new interpreter."""
        if self.can_fork and recipe.may_fork:
            for _ in range(_ATTEMPTS):
                parent = self._deepest(recipe, slot)
                if parent and (worker := self._fork(parent)):
                    return worker
        return None

    def _fork(self, parent: Worker, *, warm: bool = False) -> Worker | None:
        """None if the warm process has died, or has lost its folders. It is then built again."""
        with suppress(WorkerError, OSError):
            return self.launcher.fork(parent, warm=warm)
        self.launcher.end(parent)
        return None

    def _deepest(self, recipe: Recipe, slot: int) -> Worker | None:
        """The warm process that has the most of the recipe's stages behind it."""
        deepest, imported = None, frozenset[str]()
        for stages in _prefixes(recipe.stages):
            saves_an_import = self._uses[stages] > 1 and stages[-1].get("name") not in imported
            if not deepest or saves_an_import or stages in self._warm:
                warm = self._warm_process(recipe, stages, deepest)
                if not warm.claim(slot):
                    warm = self._warm_process(recipe, stages, deepest, slot)
                if not warm.worker:
                    break
                deepest, imported = warm.worker, warm.modules
        return deepest

    def _warm_process(
        self, recipe: Recipe, stages: Stages, parent: Worker | None, slot: int | None = None
    ) -> _Warm:
        """The warm process for these stages, or a slot's own copy of it. It is built only once."""
        with self._lock:
            copies = self._warm.setdefault(stages, {})
            warm = copies.setdefault((parent or recipe.environment, slot), _Warm(slot))
        with warm.lock:
            if warm.worker and warm.worker not in self.launcher.workers:
                warm.worker, warm.is_built = None, False
            if not warm.is_built and self._has_room():
                self._build(warm, recipe._replace(stages=stages), parent)
                warm.is_built = True
        if warm.failure:
            raise warm.failure.with_traceback(None)
        return warm

    def _has_room(self) -> bool:
        """Whether the limit on open files allows for another warm process."""
        with self._lock:
            groups = self._warm.values()
            alive = sum(bool(warm.worker) for group in groups for warm in group.values())
        return alive + self.launcher.jobs <= self.launcher.most_warm  # Each job may build one.

    def _build(self, warm: _Warm, recipe: Recipe, parent: Worker | None) -> None:
        if parent:
            worker = self._fork(parent, warm=True)
        else:
            worker = self.launcher.spawn(recipe.environment, warm=True)
        if not worker:
            return
        try:
            files_before = listing(worker.folders.work)
            self.prepare(worker, recipe.stages)
            state = worker.ask({"do": "freeze"})
            if obstacles := state["obstacles"]:
                self._note_obstacles(worker, " and ".join(obstacles))
                return
            needs_paths = state["asked_for_folder"] or listing(worker.folders.work) != files_before
            if needs_paths or warm.slot is not None or (parent and parent.saved):
                self.launcher.save_folders(worker)
            warm.modules, warm.files = frozenset(state["modules"]), listing(*worker.folders)
            warm.worker = worker
        except WorkerError as error:
            if error.stage:
                warm.failure = error
            else:
                self._note_obstacles(worker, f"a fault ({error.reason})")
        except OSError:
            pass  # An import has removed its folder, so each example has to import for itself.
        finally:
            if not warm.worker:
                self.launcher.end(worker)

    # Notes on repeated imports

    def _note_obstacles(self, worker: Worker, obstacles: str) -> None:
        """Its last stage has left something behind that forks would share or lose."""
        if self._settings.isolation == "fork":
            stage = worker.stages[-1]
            what = f"importing {stage['name']}" if "name" in stage else f"the {stage['do']}"
            self.notes.setdefault(
                "fork",
                f"{what} leaves {obstacles} behind, which a fork cannot copy, "
                f"so every example has to import it again; {_SHARED_ADVICE}",
            )

    def note_import(self, module: str, seconds: float) -> None:
        """A statement of an example took that long, and imported this module last."""
        top, *parts = module.split(".")
        public = [top, *itertools.takewhile(lambda part: not part.startswith("_"), parts)]
        # A private module may be one that a library builds as it runs, which cannot be preloaded.
        if not top.startswith("_"):
            self._import_times[".".join(public)].append(seconds)

    def advise_on_imports(self) -> None:
        """Call it once all examples have run, so that the advice is complete."""
        lost = {}
        for module, times in self._import_times.items():
            # A statement may do other work too, so the quickest one tells what the import costs.
            seconds = min(times) * (len(times) - 1)
            if len(times) > _LEAST_REPEATS and seconds >= _LOST_SECONDS / 10:
                lost[module] = seconds
        if sum(lost.values()) >= _LOST_SECONDS and self._settings.isolation == "fork":
            modules = json.dumps([*self._settings.preload, *sorted(lost)])
            cure = f"`preload = {modules}` imports them once" if self.can_fork else _SHARED_ADVICE
            self.notes["import"] = (
                f"examples spent {sum(lost.values()):.0f} s on the same imports; {cure}"
            )


def _prefixes(stages: Stages) -> list[Stages]:
    return [stages[:length] for length in range(1, len(stages) + 1)]
