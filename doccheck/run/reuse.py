"""Connects a run with the record of passes, for `--changed`."""

from __future__ import annotations

import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from doccheck.changed.inputs import Observed
from doccheck.changed.record import Record, portable
from doccheck.config import Settings
from doccheck.frameworks import VARIABLE_PREFIXES
from doccheck.model import Example, Outcome
from doccheck.run.folders import data_files
from doccheck.run.machine import Machine, examine
from doccheck.run.plan import Job
from doccheck.run.pool import Pool
from doccheck.run.recipes import environment
from doccheck.run.scheduler import in_background
from doccheck.state.cache import digest, names_in, own_source, read_history, settings_but
from doccheck.worker.origins import is_installed

# These cannot change the verdict on an example that is run, or do so only through its steps.
_NOT_FOR_VERDICTS = (
    *("root", "import_roots", "python", "use_venv", "jobs", "shard", "exclude", "include", "skip"),
    *("preset", "allow_empty", "allow_unmet", "baseline", "output_format", "convert"),
    *("known_requirements", "select", "extend_select", "ignore", "per_file_ignores", "banned_api"),
)
# Compiled code reads variables unseen, so those of Python and of well-known libraries always count.
_READ_BY_COMPILED_CODE = (
    *("PYTHON", "LANG", "LC_", "TZ", "LD_", "DYLD_", "OMP_", "MKL_", "OPENBLAS_", "ONEDNN_"),
    *("DNNL_", "CUDA", "CUBLAS", "CUDNN", "NVIDIA_", "HIP_", "ARROW_", "HDF5_", "POLARS_"),
    *VARIABLE_PREFIXES,
)
# The search path counts in the place of the first, and the others change no verdict.
_HARMLESS = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")


class Reuse:
    """Make it before the first worker starts: it has all workers observe their examples.

    Args:
        plugin_files: The source of the plug-ins, which may compare output.
    """

    def __init__(self, pool: Pool, settings: Settings, plugin_files: Sequence[Path]) -> None:
        self._settings, self._started = settings, time.time()
        self._portable = partial(portable, settings.root)
        # Workers see only the copies of the data files.
        copied = (settings.root / name for name in data_files(settings))
        self._common_files = [*map(str, (*plugin_files, *copied))]
        self._failed = read_history(settings).failed
        pool.launcher.is_observing = True
        # The interpreter is asked about itself while the examples are being collected.
        self._python = in_background(partial(examine, pool, settings, devices=False))
        self._identities: dict[Example, tuple[str, str, str]] = {}
        self.record: Record | None = None

    def earlier(self, job: Job, machine: Machine) -> Outcome | None:
        """The pass that still holds for a job, if there is one."""
        name, _, key = self._identities[job.example] = self._identity(job, machine)
        if job.example.id in self._failed or not (result := self._record.get(name, key)):
            return None
        return replace(job.base, status=job.clean_status, cached=True, **result)

    def note(self, job: Job, outcome: Outcome, observed: Observed | None) -> None:
        """Takes note of a verdict, with what its worker saw."""
        counts = {name: getattr(outcome, name) for name in ("checked_outputs", "skipped_steps")}
        result = counts if outcome.status is job.clean_status else None
        self._record.put(*self._identities[job.example], result, observed)

    def answer(
        self,
        question: object,
        roots: Sequence[str],
        ask: Callable[[], tuple[Any, Observed | None]],
    ) -> Any:
        """A worker's answer, which is kept like a pass: asking may take the import of a framework.

        `question` is all that is asked, as plain data, and the answer is any JSON but null.
        """
        key = digest((question, [*map(self._portable, roots)]))
        if (result := self._record.get(key, key)) is None:
            result, observed = ask()
            self._record.put(key, "", key, result, observed)
        return result

    def _identity(self, job: Job, machine: Machine) -> tuple[str, str, str]:
        """A job's name, its file, and a digest of what it runs and expects, but not where."""
        example = job.example
        steps = []
        for planned in job.steps:
            step, check = planned.step, planned.check
            expected = check.want, step.other_wants, sorted(step.flags), sorted(check.flags)
            steps.append((planned.position, planned.manner, step.source, expected))
        roots = [*map(self._portable, example.module.roots)]
        module = example.module.name, roots, example.asks_module
        is_on_device = job.devices and not job.emulated
        device = job.emulated, sorted(job.devices), machine.notes if is_on_device else ()
        path = self._portable(os.path.abspath(example.path))
        key = digest((steps, module, device, example.timeout, job.base.skipped_steps))
        return f"{path}::{example.id}", path, key

    @cached_property
    def _record(self) -> Record:
        """The record for this interpreter, its packages, these settings and this doccheck."""
        python, variables = self._python.result(), environment(self._settings)
        context = (
            (python.version, python.tags, platform.machine()),
            [
                (self._portable(folder), is_installed(folder) and names_in(folder))
                for folder in python.search_path
            ],
            [digest(file.read_bytes()) for file in own_source()],
            settings_but(self._settings, _NOT_FOR_VERDICTS),
            [*map(self._portable, self._common_files)],
            sorted(
                (name, value)
                for name, value in variables.items()
                if name.startswith(_READ_BY_COMPILED_CODE) and name not in _HARMLESS
            ),
        )
        major, minor = map(int, python.version.split(".")[:2])
        self.record = Record(
            self._settings,
            context,
            variables=variables,
            common_files=self._common_files,
            started=self._started,
            version=min((major, minor), sys.version_info[:2]),
        )
        return self.record

    def save(self) -> None:
        if self.record:
            self.record.save()
