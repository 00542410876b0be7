"""Puts the parts of a run together."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.collect.modules import module_of
from doccheck.compare.matching import Comparison, built_in_comparison
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Module, Outcome, Status, limits
from doccheck.run.debugging import Debugging
from doccheck.run.dispatch import Dispatcher
from doccheck.run.judge import skip_in
from doccheck.run.launcher import Launcher
from doccheck.run.machine import Machine, examine
from doccheck.run.measurement import Measurement
from doccheck.run.plan import Job, plan
from doccheck.run.process import Message, Observed, Worker, WorkerEndedError
from doccheck.run.recipes import Recipes
from doccheck.run.scheduler import Gpus, Scheduler
from doccheck.run.transcript import Transcript
from doccheck.run.warm import StageError, WarmProcesses

if TYPE_CHECKING:
    from doccheck.run.reuse import Reuse

_SLOW_SECONDS = 1.0


class Runner:
    """Owns the processes of one run. Leaving its `with` block ends them all.

    Args:
        compare: Decides whether output matches, in place of the built-in comparison.
    """

    def __init__(self, settings: Settings, compare: Comparison | None = None) -> None:
        if settings.memory_limit and sys.platform != "linux":
            raise UsageError("--memory-limit works on Linux only")
        self._settings, self._recipes = settings, Recipes(settings)
        self._launcher = Launcher(settings)
        self._warm = WarmProcesses(self._launcher, settings)
        self._dispatcher = Dispatcher(
            self._launcher, self._warm, settings, compare or built_in_comparison(settings)
        )
        self._machine = Machine()
        self._reuse: Reuse | None = None
        self._plans: dict[Example, Job | Outcome] = {}

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._launcher.close()
        self._dispatcher.close()

    @property
    def device(self) -> str:
        """The kind of job that this has been."""
        return "gpu" if self._machine.gpus else "cpu"

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why GPUs were left out."""
        return self._machine.warnings

    @property
    def interpreter(self) -> str:
        return self._launcher.interpreter

    def new_notes(self) -> list[str]:
        """What has been found to slow the run down since the last call."""
        return self._warm.slowdowns.new_notes()

    def debug(self, debugging: Debugging) -> None:
        """Has a debugger opened at each failure. Examples then have to be run with `run_one`."""
        self._dispatcher.debugging = debugging

    def measure(self, sources: Sequence[Path]) -> Measurement:
        """Measures the coverage of these files and folders. It has to be called before anything is imported."""
        self._dispatcher.measurement = measurement = Measurement(
            sources, self._launcher, self._settings
        )
        self._recipes.first_stages.append(measurement.stage)
        return measurement

    def reuse(self, files: Sequence[Path], plugin_files: Sequence[Path]) -> Reuse:
        """Reuses and records the passes in these files. It has to be called before anything is imported."""
        from doccheck.run.reuse import Reuse

        self._reuse = Reuse(self._launcher, self._settings, files, plugin_files)
        return self._reuse

    def warm_up(self, path: Path) -> None:
        """Starts on the setup's imports, which then overlap with collection."""
        recipe = self._recipes.for_module(module_of(path, self._settings))

        def start() -> None:
            try:
                self._warm.start(recipe)
            except (UsageError, OSError):
                return  # The run itself meets the same error, and reports it.

        threading.Thread(target=start, daemon=True).start()

    def search_path(self) -> tuple[str, ...]:
        return examine(self._launcher, self._settings, devices=False).search_path

    def examine(self, examples: Sequence[Example] | None = None) -> Machine:
        """Probes for what `examples` require, or for everything."""
        settings = self._settings
        needs = {
            (name, example.module.roots) for example in examples or () for name in example.requires
        }
        wants_device = (
            examples is None
            or settings.device == "gpu"
            or any(settings.device_of(n) for n, _ in needs)
        )
        devices = wants_device and settings.device != "cpu"
        machine = Machine()
        if (
            devices
            or settings.python
            or examples is None
            or any(not name.startswith("env:") for name, _ in needs)
        ):
            modules = [
                (name.partition(":")[2], roots)
                for name, roots in needs
                if name.startswith("module:")
            ]
            machine = examine(self._launcher, settings, devices=devices, modules=modules)
        if settings.device == "gpu" and "GPU" not in machine.devices:
            raise UsageError(
                f"--device gpu: no usable GPU ({'; '.join((*machine.notes, *machine.warnings))})"
            )
        asked = {re.split("[=!]=", name.removeprefix("env:"))[0]: roots for name, roots in needs}
        names = [name for name in settings.probes if examples is None or name in asked]
        usual = (str(settings.root),)
        probed = frozenset(
            name
            for name in names
            if self._probe(settings.probes[name], asked.get(name, usual), machine)
        )
        self._machine = replace(machine, probed=probed)
        return self._machine

    def run(
        self,
        examples: Sequence[Example],
        *,
        record: bool = False,
        seconds: Mapping[str, float] | None = None,
    ) -> Generator[Outcome]:
        """Yields a verdict for each example as it is reached. `seconds` is how long each took last time.

        A caller that runs its examples in several calls announces all of them first, so that they share imports.
        """
        if not (examples and all(example in self._plans for example in examples)):
            self.announce(examples)
        plans = [self._plans[example] for example in examples]
        yield from (planned for planned in plans if isinstance(planned, Outcome))
        jobs = [planned for planned in plans if isinstance(planned, Job)]
        # Slow examples start first, so that none is left running alone at the end. The rest stay together by module.
        slow = {name: taken for name, taken in (seconds or {}).items() if taken >= _SLOW_SECONDS}
        jobs.sort(key=lambda job: -slow.get(job.example.id, 0))
        groups = groupby(jobs, key=lambda job: job if job.example.id in slow else job.example.path)
        batches, work = [list(batch) for _, batch in groups], partial(self._work, record=record)
        with closing(
            Scheduler(self._machine.gpus).run(batches, work, self._launcher.jobs)
        ) as outcomes:
            yield from outcomes

    def announce(self, examples: Sequence[Example]) -> None:
        """Probes and plans for the examples that are to run."""
        machine = self.examine(examples)
        self._plans = {example: plan(example, machine, self._settings) for example in examples}
        for job in [planned for planned in self._plans.values() if isinstance(planned, Job)]:
            if self._reuse and (earlier := self._reuse.earlier(job, machine)):
                self._plans[job.example] = earlier
            else:
                self._warm.expect(self._recipes.stages_of(job))

    def run_one(self, example: Example, turn: int = 0) -> Outcome:
        """Runs an announced example now, for a caller that does its own scheduling. `turn` chooses its GPU."""
        planned, gpus = self._plans[example], self._machine.gpus
        if isinstance(planned, Outcome):
            return planned
        needed = planned.gpus_needed(len(gpus))
        return self._work(planned, (gpus[turn % len(gpus)],) if needed == 1 else gpus[:needed])

    def run_with(self, example: Example, executor: Callable[[Job], Transcript]) -> Outcome:
        """The verdict on an announced example that the caller executes."""
        planned = self._plans[example]
        if isinstance(planned, Job) and planned.base.ranks:
            return self.run_one(example)  # Ranks need processes of their own.
        return (
            planned
            if isinstance(planned, Outcome)
            else self._dispatcher.verdict(planned, partial(executor, planned))
        )

    def will_run(self, example: Example) -> bool:
        """Whether an announced example has any statement to run here."""
        return isinstance(self._plans[example], Job)

    def try_setups(
        self, examples: Sequence[Example], setups: Sequence[str]
    ) -> Iterator[tuple[str, int]]:
        """Runs announced examples again with each further piece of setup code, and says how many pass with it."""
        jobs = [job for example in examples if isinstance(job := self._plans[example], Job)]
        for job in jobs * len(setups):
            self._warm.expect(self._recipes.stages_of(job))
        for setup in setups:
            settings = replace(self._settings, setup=f"{self._settings.setup}\n{setup}")
            runs = (
                self._dispatcher.run(
                    job, self._recipes.for_job(job, self._machine, ()), (), settings
                )
                for job in jobs
            )
            yield setup, sum(outcome.status is Status.PASSED for outcome, _ in runs)

    def _work(self, job: Job, gpus: Gpus, *, record: bool = False) -> Outcome:
        recipe = self._recipes.for_job(job, self._machine, gpus)
        outcome, observed = self._dispatcher.run(job, recipe, gpus, self._settings, record=record)
        if self._reuse:
            self._reuse.note(job, self._machine, outcome, observed)
        return outcome

    def imported_docs(
        self, modules: Sequence[tuple[Module, str, list[str]]]
    ) -> list[Message | str]:
        """For each module, file and list of further names: the docstrings found by importing it, or why that failed.

        The reason is a `Skip` if the module skipped itself.
        """
        recipes = [self._recipes.for_module(module, file) for module, file, _ in modules]
        for recipe in recipes:
            self._warm.expect(recipe.stages)
        results: list[Message | str] = []
        for recipe, (_, _, targets) in zip(recipes, modules, strict=True):
            try:
                reply = self._warm.with_worker(
                    recipe,
                    methodcaller("ask", {"do": "docs", "targets": targets}, self._settings.timeout),
                )
                results.append(reply["docs"] if "docs" in reply else reply["error"]["message"])
            except StageError as error:
                results.append(skip_in(error.error) or error.reason)
            except WorkerEndedError as error:
                results.append(error.reason)
        return results

    def _probe(self, code: str, roots: tuple[str, ...], machine: Machine) -> bool:
        recipe = self._recipes.for_probe(roots, machine)
        request, seconds = (
            {"do": "probe", "code": code},
            self._settings.timeout + limits.IMPORT_GRACE_SECONDS,
        )

        def answer(worker: Worker) -> tuple[bool, Observed | None]:
            return bool(worker.ask(request, seconds).get("holds")), worker.observed

        def ask() -> tuple[bool, Observed | None]:
            # Expecting a second use keeps the warm process alive for the examples.
            self._warm.expect(recipe.stages)
            self._warm.expect(recipe.stages)
            try:
                return self._warm.with_worker(recipe, answer)
            except (StageError, WorkerEndedError):
                return False, None

        return self._reuse.answer(code, roots, machine, ask) if self._reuse else ask()[0]
