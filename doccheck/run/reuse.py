"""`--changed`: reuses a pass while nothing that it depended on has changed."""

from __future__ import annotations

import os
import platform
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from doccheck.config import Settings
from doccheck.model import Outcome
from doccheck.run.launcher import Launcher
from doccheck.run.machine import Machine, environment, examine
from doccheck.run.plan import Job
from doccheck.run.process import Observed
from doccheck.state.cache import digest
from doccheck.state.history import read_history
from doccheck.state.inputs import Input, Inputs
from doccheck.state.passes import Layer, Pass, Passes, rebuilt
from doccheck.worker.origins import is_installed

_PACKAGE = Path(__file__).parent.parent
_DECIDES_VERDICTS = ("output", "run", "worker")
# These cannot change the verdict on an example that is run, or do so only through its steps.
_NOT_FOR_VERDICTS = frozenset(
    {
        "root",
        "import_roots",
        "python",
        "use_venv",
        "jobs",
        "shard",
        "exclude",
        "include",
        "skip",
        "preset",
    }
    | {"allow_empty", "allow_unmet", "baseline", "output_format", "convert", "known_requirements"}
    | {"select", "extend_select", "ignore", "per_file_ignores", "banned_api"}
)
# Compiled code reads variables unseen, so those of the interpreter and of well-known libraries always count.
_READ_BY_COMPILED_CODE = (
    *(
        "PYTHON",
        "LANG",
        "LC_",
        "TZ",
        "LD_",
        "DYLD_",
        "OMP_",
        "MKL_",
        "OPENBLAS_",
        "ONEDNN_",
        "DNNL_",
        "NPY_",
    ),
    *("CUDA", "CUBLAS", "CUDNN", "NVIDIA_", "HIP_", "TORCH", "PYTORCH", "ATEN_", "FLAGS_", "XLA_"),
)
# A shell sets the first four anew all the time. The search path counts in place of PYTHONPATH.
_NEVER_COUNTED = (
    "_",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "PYTHONPATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
)


class Reuse:
    """Make it before the first worker starts: it has all workers observe their examples.

    Args:
        files: Those whose examples are checked.
        plugin_files: The source of the plug-ins, which may compare output.
    """

    def __init__(
        self,
        launcher: Launcher,
        settings: Settings,
        files: Iterable[Path],
        plugin_files: Sequence[Path],
    ) -> None:
        self._settings, self._plugin_files = settings, plugin_files
        self._variables = {
            name: text for name, text in environment(settings).items() if name not in _NEVER_COUNTED
        }
        self._inputs = Inputs(settings.root, self._variables)
        self._failed = read_history(settings).failed
        self._fresh: list[tuple[str, Pass | None, Observed | None]] = []
        self.doubts: Counter[str] = Counter()  # Why passes could not be recorded.
        self._record: Passes | None = None
        launcher.observe(sorted(set(filter(None, map(_installed_package, files)))))
        # The interpreter is asked about itself while the examples are being collected.
        pool = ThreadPoolExecutor(1)
        self._python = pool.submit(examine, launcher, settings, devices=False)
        pool.shutdown(wait=False)

    @property
    def paths(self) -> set[str]:
        """The files and folders outside installed packages that the examples were seen to depend on."""
        return {path for path in self._inputs.paths if not is_installed(path)}

    def earlier(self, job: Job, machine: Machine) -> Outcome | None:
        """The pass that still holds for a job, if there is one."""
        if job.example.id in self._failed or not (
            result := self._passes.get(*self._identity(job, machine))
        ):
            return None
        checked, skipped = result
        return replace(
            job.base,
            status=job.clean_status,
            checked_outputs=checked,
            skipped_steps=skipped,
            cached=True,
        )

    def note(self, job: Job, machine: Machine, outcome: Outcome, observed: Observed | None) -> None:
        """Takes note of a verdict, with what its worker saw."""
        name, key = self._identity(job, machine)
        result = (
            [outcome.checked_outputs, outcome.skipped_steps]
            if outcome.status is job.clean_status
            else None
        )
        self._keep(name, self._path(job), key, result, observed)

    def answer(
        self,
        code: str,
        roots: Sequence[str],
        machine: Machine,
        ask: Callable[[], tuple[bool, Observed | None]],
    ) -> bool:
        """The answer to a probe, which is kept like a pass: asking may take the import of a framework."""
        key = digest(
            ascii(
                (code, [*map(self._inputs.portable, roots)], machine.gpus and machine.notes)
            ).encode()
        )
        if not (result := self._passes.get(key, key)):
            holds, observed = ask()
            self._keep(key, "", key, result := [holds], observed)
        return bool(result[0])

    def save(self) -> None:
        stated: dict[Layer, Layer | None] = {}
        for name, latest, observed in self._fresh[:]:
            # The inputs of a failure are looked up too, so that `paths` has them.
            layer = observed and rebuilt(observed.layer, stated, self._with_states)
            doubt = observed and (
                observed.doubt or ("" if layer else "read a file that changed during the run")
            )
            if latest and latest.path and doubt:
                self.doubts[doubt] += 1
            self._passes.put(
                name, latest._replace(layer=layer) if latest and layer and not doubt else None
            )
        if self._record:
            self._record.save()

    def _keep(self, name: str, path: str, key: str, result: Any, observed: Observed | None) -> None:
        latest = (
            Pass(path, key, result, observed.whole_files, observed.layer)
            if result and observed
            else None
        )
        self._fresh.append((name, latest, observed))

    def _with_states(self, layer: Layer) -> tuple[Input, ...] | None:
        found = [self._inputs.observed(*seen[:3]) for seen in layer.inputs]
        return None if None in found else tuple(one for some in found for one in some or ())

    def _path(self, job: Job) -> str:
        return self._inputs.portable(os.path.abspath(job.example.path))

    def _identity(self, job: Job, machine: Machine) -> tuple[str, str]:
        """The name of a job's entry, and a digest of all that it runs and expects. No line number is part of that."""
        example = job.example
        steps = [
            (one.position, one.manner, one.step.source, one.step.other_wants, one.check.want, flags)
            for one in job.steps
            for flags in [(sorted(one.step.flags), sorted(one.check.flags))]
        ]
        module = (
            example.module.name,
            [*map(self._inputs.portable, example.module.roots)],
            example.asks_module,
        )
        device = (
            job.emulated,
            sorted(job.devices),
            machine.notes if job.devices and not job.emulated else (),
        )
        key = ascii((steps, module, device, example.timeout, job.base.skipped_steps))
        return f"{self._path(job)}::{example.id}", digest(key.encode())

    @property
    def _passes(self) -> Passes:
        self._record = self._record or self._open()
        return self._record

    def _open(self) -> Passes:
        """The record for this interpreter, its packages, these settings and this doccheck."""
        python, inputs = self._python.result(), self._inputs
        major, minor = map(int, python.version.split(".")[:2])
        inputs.version = min((major, minor), sys.version_info[:2])
        folders = [
            (inputs.portable(one), is_installed(one) and inputs.names(one))
            for one in python.search_path
            if one
        ]
        own = (
            file for name in _DECIDES_VERDICTS for file in sorted((_PACKAGE / name).glob("*.py"))
        )
        context = (
            (python.version, python.tags, platform.machine(), folders),
            [
                digest(file.read_bytes())
                for file in (*own, *filter(Path.is_file, self._plugin_files))
            ],
            [
                (name, value)
                for name, value in vars(self._settings).items()
                if name not in _NOT_FOR_VERDICTS
            ],
            sorted(
                item
                for item in self._variables.items()
                if item[0].startswith(_READ_BY_COMPILED_CODE)
            ),
        )
        return Passes(self._settings.root, digest(ascii(context).encode()), inputs)


def _installed_package(file: Path) -> str | None:
    """The file or folder right inside site-packages that holds a file, if it is installed."""
    path = os.path.abspath(file)
    while is_installed(path) and is_installed(os.path.dirname(os.path.dirname(path))):
        path = os.path.dirname(path)
    return path if is_installed(path) else None
