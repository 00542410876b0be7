"""Works out how a worker gets ready for an example: its environment variables and its stages of imports."""

from __future__ import annotations

import ast
import json
import os
from itertools import takewhile

from doccheck.config import Settings
from doccheck.model import Module
from doccheck.run.machine import Machine, environment
from doccheck.run.plan import Job
from doccheck.run.process import Message
from doccheck.run.scheduler import Gpus
from doccheck.run.warm import Recipe

# Triton kernels go to its interpreter, and compiled functions run eagerly.
_EMULATING = {"TRITON_INTERPRET": "1", "TORCHDYNAMO_DISABLE": "1"}


class Recipes:
    """`first_stages` come before those of every recipe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.first_stages: list[Message] = []
        statements = ast.parse(settings.setup).body
        imports = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), statements)
        self._setup_imports = "\n".join(map(ast.unparse, imports))
        self._environments: dict[
            tuple[bool, Gpus, frozenset[str]], tuple[tuple[str, str], ...]
        ] = {}

    def for_job(self, job: Job, machine: Machine, gpus: Gpus) -> Recipe:
        present = (
            {"GPU", "CUDA"} if job.emulated else set(machine.devices) if job.devices else set()
        )
        devices = frozenset(present - ({"MULTI_GPU"} if len(gpus) < 2 else set()))
        return Recipe(self._environment(devices, gpus, emulated=job.emulated), self.stages_of(job))

    def for_module(self, module: Module, file: str | None = None) -> Recipe:
        """For work without a device. Without a file, only the setup's imports are done."""
        return Recipe(self._environment(), self._stages(module, file))

    def for_probe(self, roots: tuple[str, ...], machine: Machine) -> Recipe:
        return Recipe(
            self._environment(frozenset(machine.devices), machine.gpus),
            self._stages(Module("", roots), None),
        )

    def stages_of(self, job: Job) -> tuple[str, ...]:
        example = job.example
        imports = self._settings.namespace == "module" and example.module.is_importable
        return self._stages(
            example.module, os.path.abspath(example.path) if imports else None, job.emulated
        )

    def _environment(
        self, devices: frozenset[str] = frozenset(), gpus: Gpus = (), *, emulated: bool = False
    ) -> tuple[tuple[str, str], ...]:
        if (key := (emulated, gpus, devices)) not in self._environments:
            variables = environment(self._settings, devices, gpus) | (
                _EMULATING if emulated else {}
            )
            self._environments[key] = tuple(variables.items())
        return self._environments[key]

    def _stages(self, module: Module, file: str | None, emulated: bool = False) -> tuple[str, ...]:
        stages = [
            *self.first_stages,
            {"do": "setup", "roots": module.roots, "code": self._setup_imports},
        ]
        if emulated:
            stages.append({"do": "emulate"})
        if file:
            if "." in module.name:
                stages.append({"do": "import", "name": module.name.partition(".")[0], "file": None})
            stages.append({"do": "import", "name": module.name, "file": file})
        return tuple(map(json.dumps, stages))
