"""What the machine offers: devices, and whatever else a REQUIRES can ask for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.git import without_repository
from doccheck.model import Module
from doccheck.model.dialect import DEVICES
from doccheck.run.gpus import PROBE_SECONDS, Found, probe, seeing_only
from doccheck.run.launcher import Launcher
from doccheck.run.process import WorkerEndedError

# These are set to 1: parallel examples use the cores already, and a thread pool would hang a warm process's forks.
_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
# A new process pays a page fault for each page that it touches. So malloc is told to use huge pages and to keep freed
# memory, which does no harm in a process that lives for one example.
_MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"
_Needed = tuple[
    str, tuple[str, ...]
]  # A module that is required, with the import roots to look under.


@dataclass(frozen=True)
class Machine:
    """The answers of the probes.

    Attributes:
        devices: Each device name that is present, with what found it.
        gpus: The usable GPUs, as `CUDA_VISIBLE_DEVICES` names them.
        notes: What each probe had to say.
        warnings: Why a GPU is left out, or a framework could not be asked.
        modules: The `module:` requirements that hold, with the import roots that they hold under.
        probed: The names whose probe in the settings came out true.
    """

    version: str = ""
    search_path: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    devices: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    modules: frozenset[_Needed] = frozenset()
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
    variables = (
        _inherited(settings)
        | dict.fromkeys(_THREAD_POOLS, "1")
        | {"MPLBACKEND": "Agg"}
        | settings.env
    )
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


def examine(
    launcher: Launcher, settings: Settings, *, devices: bool, modules: Sequence[_Needed] = ()
) -> Machine:
    """Asks throwaway processes. Those that look for devices see the real ones."""
    worker = launcher.spawn(environment(settings))
    try:
        facts = worker.ask(
            {"do": "machine", "question": "interpreter", "modules": modules}, PROBE_SECONDS
        )
    except WorkerEndedError as ended:
        detail = worker.capture.stderr_tail().strip().rpartition("\n")[2] or ended.reason
        raise UsageError(
            f"{launcher.interpreter}: not a working Python interpreter: {detail}"
        ) from None
    launcher.end(worker)
    answers = dict(zip(modules, facts["modules"], strict=True))
    inside = {module: answer for module, answer in answers.items() if isinstance(answer, str)}
    present = [
        *(module for module in modules if answers[module] is True),
        *_submodules(launcher, settings, inside),
    ]
    found = probe(launcher, _inherited(settings), settings.frameworks) if devices else Found()
    return Machine(
        facts["version"],
        tuple(facts["path"]),
        tuple(facts["tags"]),
        modules=frozenset(present),
        **found._asdict(),
    )


def _submodules(
    launcher: Launcher, settings: Settings, extensions: Mapping[_Needed, str]
) -> Iterator[_Needed]:
    """Those that their extensions hold. Each extension is imported in a process of its own, since it may crash."""
    for extension, roots in {(extension, roots) for (_, roots), extension in extensions.items()}:
        worker = launcher.spawn(environment(settings))
        request = {"do": "machine", "question": "submodule", "extension": extension, "roots": roots}
        names = [
            name
            for name, under in extensions
            if under == roots and extensions[name, under] == extension
        ]
        with suppress(WorkerEndedError):
            replies = (
                (name, worker.ask({**request, "name": name}, PROBE_SECONDS)) for name in names
            )
            yield from ((name, roots) for name, reply in replies if reply.get("exists"))
        launcher.end(worker)
