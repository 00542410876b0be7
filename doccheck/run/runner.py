"""The runner: plans each example, and hands it to the executor that suits it."""

import os
import sys
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from doccheck.changed.inputs import Observed
from doccheck.changed.record import Record
from doccheck.collect.modules import module_of
from doccheck.compare.matching import Comparison, built_in_comparison
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Module, Outcome
from doccheck.run.coverage import Measurement
from doccheck.run.debugging import Debugging
from doccheck.run.executors import Executor, SharedWorkers
from doccheck.run.judge import skip_in
from doccheck.run.machine import Machine, Roots, examine, examine_for
from doccheck.run.plan import Job, plan
from doccheck.run.pool import Pool
from doccheck.run.process import Launcher, WorkerError
from doccheck.run.recipes import Gpus, Recipe, Recipes, environment, imports_module
from doccheck.run.scheduler import Scheduler, in_background


class Runner(AbstractContextManager["Runner"]):
    """Owns the processes of one run. Leaving its `with` block ends them all.

    Args:
        compare: Decides whether output matches, in place of the built-in comparison.
        debugging: If set, it opens at each failure, and examples run one at a time.

    Attributes:
        machine: What the probes have found, once examples have been announced.
        plans: For each announced example its job, or its verdict if that takes no run.
    """

    def __init__(
        self,
        settings: Settings,
        compare: Comparison | None = None,
        debugging: Debugging | None = None,
    ) -> None:
        if settings.memory_limit and sys.platform != "linux":
            raise UsageError("--memory-limit works on Linux only")
        self.settings = settings
        self.recipes = Recipes(settings)
        self.launcher = Launcher(settings)
        self.pool = Pool(self.launcher, settings)
        compare = compare or built_in_comparison(settings)
        self._executor = Executor(settings, compare, self.pool, debugging)
        self.machine = Machine()
        self.plans: dict[Example, Job | Outcome] = {}
        self._shared = SharedWorkers(self._executor)
        self._waiting: set[Example] = set()
        self._reported_notes = 0
        self._loading: Future[Record] | None = None

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.launcher.close()
        if self.record:
            self.record.save()

    @property
    def record(self) -> Record | None:
        """The record of passes, once examples have been announced after `reuse_passes`."""
        return self._executor.record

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
        if not (examples and self.plans.keys() >= set(examples)):
            self.announce(examples)
        if self._executor.debugging:
            yield from map(self.run_one, examples)
        else:
            plans = [self.plans[example] for example in examples]
            yield from (planned for planned in plans if isinstance(planned, Outcome))
            jobs = [replace(job, is_recorded=record) for job in plans if isinstance(job, Job)]
            scheduler = Scheduler(self._run_job, self.machine.gpus, self.launcher.jobs)
            yield from scheduler.run(jobs, seconds or {})

    def announce(self, examples: Sequence[Example]) -> None:
        """Probes and plans for examples that are run in several calls, so they share imports."""
        self._executor.record = self._loading.result() if self._loading else None
        self.examine(examples)
        for example in examples:
            planned = plan(example, self.machine, self.settings)
            if isinstance(planned, Job) and self.record:
                planned = self.record.earlier(planned.base, planned.work(self.machine)) or planned
            if isinstance(planned, Job):
                self._waiting.add(example)
                self.pool.expect(self._recipe_for(planned).stages)
            self.plans[example] = planned

    def gpus_needed(self, example: Example) -> int:
        planned = self.plans[example]
        return planned.gpus_needed(len(self.machine.gpus)) if isinstance(planned, Job) else 0

    def run_one(self, example: Example, gpus: Gpus = ()) -> Outcome:
        """Runs an announced example now, on these GPUs or else on the first that it needs."""
        if isinstance(planned := self.plans[example], Outcome):
            return planned
        return self._run_job(planned, gpus or self.machine.gpus[: self.gpus_needed(example)])

    def _run_job(self, job: Job, gpus: Gpus) -> Outcome:
        recipe = self._recipe_for(job, gpus)
        outcome = self._executor_for(job, gpus)(job, recipe)
        if job.example in self._waiting:
            self._waiting.remove(job.example)
            self.pool.release(recipe.stages)
        return outcome

    def _executor_for(self, job: Job, gpus: Gpus) -> Callable[[Job, Recipe], Outcome]:
        # What goes into a file or a debugger must not rest on what a neighbour left behind.
        is_apart = job.is_recorded or self._executor.debugging or job.example.solo
        if self.settings.isolation == "shared" and not (is_apart or job.base.ranks):
            return self._shared.run
        self._shared.vacate(gpus)
        if job.base.ranks:
            from doccheck.run.ranks import run_on_ranks

            return partial(run_on_ranks, executor=self._executor)
        return self._executor.run

    def _recipe_for(self, job: Job, gpus: Gpus = ()) -> Recipe:
        devices = set(self.machine.devices if job.devices else ())
        if job.emulated:
            devices = {"GPU", "CUDA"}
        if len(gpus) < 2:
            devices.discard("MULTI_GPU")
        module = job.example.module
        file = os.path.abspath(job.example.path) if imports_module(module, self.settings) else None
        return self.recipes.make(module, file, devices, gpus, emulated=job.emulated)

    def new_notes(self) -> list[str]:
        """What has been found to slow the run down since the last call."""
        if not self._waiting:
            self.pool.advise_on_imports()
        notes = list(self.pool.notes.values())[self._reported_notes :]
        self._reported_notes += len(notes)
        return notes

    # Before a run

    def measure(self, sources: Sequence[Path]) -> Measurement:
        """Measures the coverage of these files and folders. Call it before `warm_up`."""
        self._executor.measurement = measurement = Measurement(sources, self.pool, self.settings)
        self.recipes.first_stages.append(measurement.stage)
        return measurement

    def reuse_passes(self, plugin_files: Sequence[Path]) -> None:
        """Reuses passes, and records the new ones on closing. Call it before `warm_up`."""
        started = time.time()
        self.launcher.is_observing = True

        def load() -> Record:
            python = examine(self.pool, self.settings, devices=False)
            # Workers see only the copies of the data files.
            copied = (self.settings.root / name for name in self.launcher.data_files)
            return Record(
                self.settings,
                version=python.version,
                tags=python.tags,
                search_path=python.search_path,
                variables=environment(self.settings),
                common_files=[*map(str, (*plugin_files, *copied))],
                started=started,
            )

        self._loading = in_background(load)  # Meanwhile the examples are collected.

    def warm_up(self, path: Path) -> None:
        """Starts on the setup's imports, which then overlap with collection."""
        # If that goes wrong, the run meets the same error and reports it.
        in_background(self.pool.warm_up, self.recipes.make(module_of(path, self.settings)))

    # Questions

    def search_path(self) -> tuple[str, ...]:
        return examine(self.pool, self.settings, devices=False).search_path

    def imported_docs(self, modules: Sequence[tuple[Module, str, list[str]]]) -> list[Any]:
        """The docstrings that importing finds, for each module, its file and further names.

        In place of those stands the reason why the import failed, or a `Skip`.
        """
        recipes = [self.recipes.make(module, file) for module, file, _ in modules]
        for recipe in recipes:
            self.pool.expect(recipe.stages)
        results: list[Any] = []
        for recipe, (_, _, targets) in zip(recipes, modules, strict=True):
            try:
                with self.pool.worker(recipe) as worker:
                    reply = worker.ask({"do": "docs", "targets": targets}, self.settings.timeout)
                results.append(dict(reply["docs"]))
            except WorkerError as error:
                results.append((error.stage and skip_in(error.raised)) or error.reason)
            self.pool.release(recipe.stages)
        return results

    def examine(self, examples: Sequence[Example] | None = None) -> Machine:
        """Probes for what `examples` require, or for everything."""
        self.machine = examine_for(examples, self.pool, self.settings, self._probe)
        return self.machine

    def answer(
        self, question: object, roots: Roots, ask: Callable[[], tuple[Any, Observed | None]]
    ) -> Any:
        """What `ask` gets from a worker. Under `--changed`, a recorded answer takes its place."""
        return self.record.answer(question, roots, ask) if self.record else ask()[0]

    def _probe(self, code: str, roots: Roots, machine: Machine) -> bool:
        def ask() -> tuple[bool, Observed | None]:
            recipe = self.recipes.make(Module("", roots), None, machine.devices, machine.gpus)
            with suppress(WorkerError), self.pool.worker(recipe) as worker:
                # A probe that raises is false, and that is an answer worth recording too.
                worker.send({"do": "probe", "code": code})
                return bool(worker.receive(self.pool.seconds).get("holds")), worker.observed
            return False, None

        return bool(self.answer((code, machine.gpus and machine.notes), roots, ask))
