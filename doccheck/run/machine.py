"""What the machine offers: devices, and whatever else a REQUIRES can ask for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.git import without_repository
from doccheck.model import DEVICES, Example, Module
from doccheck.run.gpus import Found, ask_alone, probe, seeing_only
from doccheck.run.launcher import Launcher

# Parallel examples use the cores already, and a thread pool would hang a warm process's forks.
_ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "MKL", "OPENBLAS", "NUMEXPR")}
# A new process pays a page fault for each page that it touches. So malloc is told to use huge pages
# and to keep freed memory, which does no harm in a process that lives for one example.
_MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"

Roots = tuple[str, ...]
# A module or distribution that is required, with the import roots to look under.
_RequiredModule = tuple[str, Roots]


@dataclass(frozen=True)
class Machine:
    """The answers of the probes.

    Attributes:
        devices: Each device name that is present, with what found it.
        gpus: The usable GPUs, as `CUDA_VISIBLE_DEVICES` names them.
        notes: What each probe had to say.
        warnings: Why a GPU is left out, or a framework could not be asked.
        modules: The `module:` requirements that hold, each with its import roots.
        probed: The names whose probe in the settings came out true.
    """

    version: str = ""
    search_path: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    devices: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    modules: frozenset[_RequiredModule] = frozenset()
    probed: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()

    def meets(self, requirement: str, module: Module, settings: Settings) -> bool:
        if device := settings.device_of(requirement):
            return device in self.devices
        kind, _, name = requirement.partition(":")
        if requirement.startswith("-"):
            return requirement in settings.capability
        if kind == "module":
            return (name, module.roots) in self.modules
        if kind != "env":
            return any(tag.startswith(requirement.lower()) for tag in self.tags)
        name, *comparison = re.split("([=!]=)", name, maxsplit=1)
        value = "1" if name in self.probed else _declared(settings).get(name, os.environ.get(name))
        return (value == comparison[1]) == (comparison[0] == "==") if comparison else bool(value)


def _declared(settings: Settings) -> dict[str, str]:
    names = (name.removeprefix("env:") for name in settings.capability if not name.startswith("-"))
    return dict.fromkeys(names, "1") | settings.env


def environment(
    settings: Settings, devices: Iterable[str] = (), gpus: Sequence[str] = ()
) -> dict[str, str]:
    """The variables of a worker that may use `devices` and sees only `gpus`."""
    variables = _inherited(settings) | _ONE_THREAD | {"MPLBACKEND": "Agg"} | settings.env
    variables.setdefault("GLIBC_TUNABLES", _MALLOC)
    names = set(devices)
    names.update(
        alias for alias, device in settings.device_aliases.items() if device.upper() in names
    )
    for name in (*DEVICES, *settings.device_aliases):
        variables.pop(name, None)
    variables.update(dict.fromkeys(sorted(names), "1"))
    if "XPU" not in names:
        variables["XPU_VISIBLE_DEVICES"] = ""
    return seeing_only(gpus, variables, is_on_cpu=not gpus and names.isdisjoint(("XPU", "MPS")))


def _inherited(settings: Settings) -> dict[str, str]:
    variables = without_repository(os.environ)
    if variables.get("PYTHONPATH"):
        # Workers start in a scratch folder, where relative entries would lead nowhere.
        variables["PYTHONPATH"] = os.pathsep.join(
            map(os.path.abspath, variables["PYTHONPATH"].split(os.pathsep))
        )
    # Optimisation would remove the examples' assertions.
    variables.pop("PYTHONOPTIMIZE", None)
    return variables | _declared(settings)


def examine_for(
    examples: Sequence[Example] | None,
    launcher: Launcher,
    settings: Settings,
    run_probe: Callable[[str, Roots, Machine], bool],
) -> Machine:
    """Looks for what the examples require, or without any for everything.

    Args:
        run_probe: Gives the answer of a probe from the settings, under some import roots.
    """
    needs = {
        (name, example.module.roots) for example in examples or () for name in example.requires
    }
    names = {name for name, _ in needs}
    wants_gpus = examples is None or settings.device == "gpu" or any(map(settings.device_of, names))
    devices = wants_gpus and settings.device != "cpu"
    # Where variables answer everything, no process has to be started.
    has_questions = examples is None or any(not name.startswith("env:") for name in names)
    machine = Machine()
    if devices or has_questions or settings.python:
        modules = [
            (name.removeprefix("module:"), roots)
            for name, roots in needs
            if name.startswith("module:")
        ]
        machine = examine(launcher, settings, devices=devices, modules=modules)
    if settings.device == "gpu" and "GPU" not in machine.devices:
        reasons = "; ".join((*machine.notes, *machine.warnings))
        raise UsageError(f"--device gpu: no usable GPU ({reasons})")
    if examples is None:
        asked: dict[str, Roots] = dict.fromkeys(settings.probes, (str(settings.root),))
    else:
        asked = {re.split("[=!]=", name.removeprefix("env:"))[0]: roots for name, roots in needs}
    probes = [(name, code) for name, code in settings.probes.items() if name in asked]
    probed = [name for name, code in probes if run_probe(code, asked[name], machine)]
    return replace(machine, probed=frozenset(probed))


def examine(
    launcher: Launcher,
    settings: Settings,
    *,
    devices: bool,
    modules: Sequence[_RequiredModule] = (),
) -> Machine:
    """Asks throwaway processes. Those that look for devices see the real ones."""
    variables = environment(settings)
    facts = ask_alone(launcher, variables, question="interpreter", modules=modules)
    if failure := facts.get("failure"):
        raise UsageError(f"{launcher.interpreter}: not a working Python interpreter: {failure}")
    present = set()
    for (name, roots), answer in zip(modules, facts["modules"], strict=True):
        if isinstance(answer, str):
            # Only an import can look into an extension. That may crash, so it is done apart.
            question = {"question": "submodule", "name": name, "extension": answer, "roots": roots}
            answer = ask_alone(launcher, variables, **question).get("exists")
        if answer:
            present.add((name, roots))
    found = probe(launcher, _inherited(settings), settings.frameworks) if devices else Found()
    return Machine(
        facts["version"],
        tuple(facts["path"]),
        tuple(facts["tags"]),
        modules=frozenset(present),
        **found._asdict(),
    )
