"""How a worker gets ready for an example: its environment variables and its stages of imports.

The stages go from the general to the particular: the setup's imports, the `preload` list, the top
package, the module. They are the same in every isolation, and whichever other examples run.
"""

from __future__ import annotations

import ast
import os
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from doccheck import frameworks
from doccheck.config import Settings
from doccheck.model import Module, Status
from doccheck.run.machine import Machine, environment
from doccheck.run.plan import Job
from doccheck.run.process import Message

Gpus = tuple[str, ...]
Variables = tuple[tuple[str, str], ...]

# In `preload`, this stands for the module that an example belongs to.
_OWN_MODULE = "."


class Stage(dict[str, Any]):
    """A request to a worker. It is never changed, so it can be a key."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.values()))


Stages = tuple[Stage, ...]


class Recipe(NamedTuple):
    """How to get a worker ready. `gpus` are the GPUs that its environment makes visible."""

    environment: Variables
    stages: Stages
    gpus: Gpus = ()


class StageError(Exception):
    """A stage raised, died or hung. `error` describes the exception, if there was one."""

    def __init__(
        self, stage: Message, status: Status, reason: str, error: Message, stderr: str
    ) -> None:
        super().__init__(reason)
        self.stage = stage
        self.status = status
        self.reason = reason
        self.error = error
        self.stderr = stderr


def preloaded(settings: Settings) -> tuple[str, ...]:
    """The modules that are imported ahead for every example."""
    return tuple(name for name in settings.preload if name != _OWN_MODULE)


def imports_module(module: Module, settings: Settings) -> bool:
    """Whether a module is imported ahead of its own examples."""
    is_wanted = settings.namespace == "module" or _OWN_MODULE in settings.preload
    return is_wanted and module.is_importable


class Recipes:
    """Makes the recipes of one run. `first_stages` come before all others."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.first_stages: list[Stage] = []
        statements = ast.parse(settings.setup).body
        imports = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), statements)
        self._setup_imports = "\n".join(map(ast.unparse, imports))
        self._preload = preloaded(settings)
        self._environment = cache(self._make_environment)

    def for_job(self, job: Job, machine: Machine, gpus: Gpus) -> Recipe:
        devices = set(machine.devices) if job.devices else set()
        if job.emulated:
            devices = {"GPU", "CUDA"}
        if len(gpus) < 2:
            devices.discard("MULTI_GPU")
        variables = self._environment(frozenset(devices), gpus, emulated=job.emulated)
        return Recipe(variables, self.stages_of(job), gpus)

    def for_module(self, module: Module, file: str | None = None) -> Recipe:
        """For work without a device. Without a file, the module itself is not imported."""
        return Recipe(self._environment(), self._stages(module, file))

    def for_probe(self, roots: tuple[str, ...], machine: Machine) -> Recipe:
        variables = self._environment(frozenset(machine.devices), machine.gpus)
        return Recipe(variables, self._stages(Module("", roots), None), machine.gpus)

    def stages_of(self, job: Job) -> Stages:
        module = job.example.module
        file = os.path.abspath(job.example.path) if imports_module(module, self._settings) else None
        return self._stages(module, file, emulated=job.emulated)

    def _make_environment(
        self, devices: frozenset[str] = frozenset(), gpus: Gpus = (), *, emulated: bool = False
    ) -> Variables:
        variables = frameworks.FORK_VARIABLES | environment(self._settings, devices, gpus)
        if emulated:
            variables.update(frameworks.EMULATION_VARIABLES)
        return tuple(variables.items())

    def _stages(self, module: Module, file: str | None, *, emulated: bool = False) -> Stages:
        stages = [*self.first_stages]
        stages.append(Stage(do="setup", roots=module.roots, code=self._setup_imports))
        if emulated:
            stages.append(Stage(do="emulate"))
        if self._preload:
            stages.append(Stage(do="preload", modules=self._preload))
        filters = self._settings.filterwarnings
        if file and "." in module.name:
            stages.append(
                Stage(do="import", name=module.name.partition(".")[0], file=None, filters=filters)
            )
        if file:
            stages.append(Stage(do="import", name=module.name, file=file, filters=filters))
        return tuple(stages)
