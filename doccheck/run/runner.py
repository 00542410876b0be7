"""The runner: plans each example, and hands it to the executor that suits it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from doccheck.collect.modules import module_of
from doccheck.compare.matching import Comparison, built_in_comparison
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Module, Outcome, limits
from doccheck.run.debugging import Debugging
from doccheck.run.executors import OwnProcess, Result, SharedWorkers, Supervisor
from doccheck.run.failures import skip_in
from doccheck.run.judge import judge_stage
from doccheck.run.launcher import Launcher
from doccheck.run.machine import Machine, examine, examine_for
from doccheck.run.measurement import Measurement
from doccheck.run.plan import Job, plan
from doccheck.run.process import Message, Observed, WorkerEndedError
from doccheck.run.scheduler import Scheduler
from doccheck.run.slowdowns import Slowdowns
from doccheck.run.stages import Gpus, Recipe, Recipes, StageError
from doccheck.run.transcript import Transcript
from doccheck.run.warm import WarmProcesses, WorkerSource

if TYPE_CHECKING:
    from doccheck.run.lookup import Lookup
    from doccheck.run.reuse import Reuse


class Executor(Protocol):
    def run(self, job: Job, recipe: Recipe) -> Result: ...


class Runner:
    """Owns the processes of one run. Leaving its `with` block ends them all.

    Args:
        compare: Decides whether output matches, in place of the built-in comparison.
    """

    def __init__(self, settings: Settings, compare: Comparison | None = None) -> None:
        if settings.memory_limit and sys.platform != "linux":
            raise UsageError("--memory-limit works on Linux only")
        can_fork = settings.isolation != "spawn" and sys.platform == "linux"
        slowdowns = Slowdowns(settings, can_fork=can_fork)
        self._settings = settings
        self._recipes = Recipes(settings)
        self._launcher = Launcher(settings)
        source = WarmProcesses if can_fork else WorkerSource
        self._source = source(self._launcher, settings, slowdowns)
        self._supervisor = Supervisor(settings, compare or built_in_comparison(settings), slowdowns)
        self._shared = SharedWorkers(self._source, self._supervisor, self._launcher.jobs)
        self._machine = Machine()
        self._reuse: Reuse | None = None
        self._plans: dict[Example, Job | Outcome] = {}
        self._waiting: set[Example] = set()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._launcher.close()
        self._shared.close()

    # Running

    def run(
        self,
        examples: Sequence[Example],
        *,
        record: bool = False,
        seconds: Mapping[str, float] | None = None,
    ) -> Generator[Outcome]:
        """Runs examples side by side, and yields each verdict as it is reached.

        Args:
            record: Whether the verdicts are to hold what each step showed.
            seconds: How long each example took last time, by its id.
        """
        if not (examples and all(example in self._waiting for example in examples)):
            self.announce(examples)
        jobs = []
        for example in examples:
            if isinstance(planned := self._plans[example], Job):
                jobs.append(replace(planned, is_recorded=record))
            else:
                self._waiting.discard(example)
                yield planned
        scheduler = Scheduler(jobs, seconds or {}, self.gpus, self._launcher.jobs)
        yield from scheduler.run(self._run_job)

    def announce(self, examples: Sequence[Example]) -> None:
        """Probes and plans for examples that are run in several calls, so they share imports."""
        machine = self.examine(examples)
        self._waiting.update(examples)
        for example in examples:
            planned = plan(example, machine, self._settings)
            if isinstance(planned, Job) and self._reuse:
                planned = self._reuse.earlier(planned, machine) or planned
            if isinstance(planned, Job):
                self._source.expect(self._recipes.stages_of(planned))
            self._plans[example] = planned

    def will_run(self, example: Example) -> bool:
        """Whether an announced example has any statement to run here."""
        return isinstance(self._plans[example], Job)

    def gpus_needed(self, example: Example) -> int:
        planned = self._plans[example]
        return planned.gpus_needed(len(self.gpus)) if isinstance(planned, Job) else 0

    def run_one(self, example: Example, gpus: Gpus = ()) -> Outcome:
        """Runs an announced example now, on these GPUs or else on the first that it needs."""
        if isinstance(planned := self._plans[example], Outcome):
            return planned
        return self._run_job(planned, gpus or self.gpus[: self.gpus_needed(example)])

    def run_with(self, example: Example, execute: Callable[[Job], Transcript]) -> Outcome:
        """The verdict on an announced example that the caller executes, unless it needs ranks."""
        job = self._plans[example]
        if isinstance(job, Outcome) or job.base.ranks:
            return self.run_one(example)
        try:
            return self._supervisor.judge(job, execute(job))
        except StageError as error:
            return judge_stage(job, error)

    def _run_job(self, job: Job, gpus: Gpus) -> Outcome:
        recipe = self._recipes.for_job(job, self._machine, gpus)
        outcome, observed = self._executor_for(job, gpus).run(job, recipe)
        if job.example in self._waiting:
            self._waiting.remove(job.example)
            self._source.release(recipe.stages)
        if self._reuse:
            self._reuse.note(job, self._machine, outcome, observed)
        return outcome

    def _executor_for(self, job: Job, gpus: Gpus) -> Executor:
        # What goes into a file or a debugger must not rest on what a neighbour left behind.
        is_apart = job.is_recorded or self._supervisor.debugging or job.example.solo
        if self._settings.isolation == "shared" and not (is_apart or job.base.ranks):
            return self._shared
        self._shared.vacate(gpus)
        if job.base.ranks:
            from doccheck.run.ranks.team import Ranks

            return Ranks(self._source, self._supervisor, self._launcher)
        return OwnProcess(self._source, self._supervisor)

    # Before a run

    def debug(self, debugging: Debugging) -> None:
        """Has a debugger opened at each failure. Examples then have to be run with `run_one`."""
        self._supervisor.debugging = debugging

    def measure(self, sources: Sequence[Path]) -> Measurement:
        """Measures the coverage of these files and folders. Call it before `warm_up`."""
        measurement = Measurement(sources, self._launcher, self._settings)
        self._supervisor.measurement = measurement
        self._recipes.first_stages.append(measurement.stage)
        return measurement

    def reuse(self, plugin_files: Sequence[Path]) -> Reuse:
        """Reuses and records passes. Call it before `warm_up`."""
        from doccheck.run.reuse import Reuse

        self._reuse = Reuse(self._launcher, self._settings, plugin_files)
        return self._reuse

    def lookup(self, examples: Sequence[Example], own: Sequence[str]) -> Lookup:
        """Gets ready to look into what these examples leave unrun. Call it before they run."""
        from doccheck.run.lookup import Lookup

        recall = partial(self._reuse.answer, machine=Machine()) if self._reuse else None
        return Lookup(examples, own, self._source, self._recipes, self._settings, recall)

    def warm_up(self, path: Path) -> None:
        """Starts on the setup's imports, which then overlap with collection."""
        recipe = self._recipes.for_module(module_of(path, self._settings))

        def start() -> None:
            with suppress(UsageError, OSError):  # The run meets the same error, and reports it.
                self._source.warm_up(recipe)

        threading.Thread(target=start, daemon=True).start()

    # Questions

    @property
    def interpreter(self) -> str:
        return self._launcher.interpreter

    @property
    def gpus(self) -> Gpus:
        """The usable GPUs, once examples have been announced."""
        return self._machine.gpus

    @property
    def device(self) -> str:
        """The kind of job that this has been."""
        return "gpu" if self.gpus else "cpu"

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why GPUs were left out."""
        return self._machine.warnings

    def new_notes(self) -> list[str]:
        """What has been found to slow the run down since the last call."""
        return self._supervisor.slowdowns.new_notes(is_over=not self._waiting)

    def search_path(self) -> tuple[str, ...]:
        return examine(self._launcher, self._settings, devices=False).search_path

    def imported_docs(
        self, modules: Sequence[tuple[Module, str, list[str]]]
    ) -> list[Message | str]:
        """The docstrings that importing finds, for each module, its file and further names.

        In place of those stands the reason why the import failed, or a `Skip`.
        """
        recipes = [self._recipes.for_module(module, file) for module, file, _ in modules]
        for recipe in recipes:
            self._source.expect(recipe.stages)
        results = []
        for recipe, (_, _, targets) in zip(recipes, modules, strict=True):
            results.append(self._read_docs(recipe, targets))
            self._source.release(recipe.stages)
        return results

    def _read_docs(self, recipe: Recipe, targets: list[str]) -> Message | str:
        try:
            with self._source.worker(recipe) as worker:
                reply = worker.ask({"do": "docs", "targets": targets}, self._settings.timeout)
        except StageError as error:
            return skip_in(error.error) or error.reason
        except WorkerEndedError as error:
            return error.reason
        return dict(reply["docs"]) if "docs" in reply else str(reply["error"]["message"])

    def examine(self, examples: Sequence[Example] | None = None) -> Machine:
        """Probes for what `examples` require, or for everything."""
        self._machine = examine_for(examples, self._launcher, self._settings, self._probe)
        return self._machine

    def _probe(self, code: str, roots: tuple[str, ...], machine: Machine) -> bool:
        ask = partial(self._ask_probe, code, self._recipes.for_probe(roots, machine))
        return self._reuse.answer(code, roots, machine, ask) if self._reuse else ask()[0]

    def _ask_probe(self, code: str, recipe: Recipe) -> tuple[bool, Observed | None]:
        seconds = self._settings.timeout + limits.IMPORT_GRACE_SECONDS
        with suppress(StageError, WorkerEndedError), self._source.worker(recipe) as worker:
            reply = worker.ask({"do": "probe", "code": code}, seconds)
            return bool(reply.get("holds")), worker.observed
        return False, None
