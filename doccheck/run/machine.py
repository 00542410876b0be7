"""What the machine offers: devices, and whatever else a REQUIRES can ask for."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Module
from doccheck.run.pool import Pool
from doccheck.run.process import Worker, WorkerError, first_line
from doccheck.run.recipes import (
    CUDA_LIST,
    HIP_LIST,
    Frozen,
    Gpus,
    Recipe,
    declared,
    environment,
    inherited,
    seeing_only,
)
from doccheck.worker import Message

_PROBE_SECONDS = 120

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

    interpreter: str = ""
    version: str = ""
    search_path: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    devices: Mapping[str, str] = field(default_factory=dict)
    gpus: Gpus = ()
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
        value = "1" if name in self.probed else declared(settings).get(name, os.environ.get(name))
        return (value == comparison[1]) == (comparison[0] == "==") if comparison else bool(value)


def examine_for(
    examples: Sequence[Example] | None,
    pool: Pool,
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
        machine = examine(pool, settings, devices=devices, modules=modules)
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
    pool: Pool, settings: Settings, *, devices: bool, modules: Sequence[_RequiredModule] = ()
) -> Machine:
    """Asks throwaway processes. Those that look for devices see the real ones."""
    ask = partial(_ask_alone, pool, environment(settings))
    facts = ask(do="interpreter", modules=modules)
    interpreter = pool.launcher.interpreter
    if failure := facts.get("failure"):
        raise UsageError(f"{interpreter}: not a working Python interpreter: {failure}")
    present = set()
    met = facts["versions"].keys() - unmet_versions(facts["versions"])
    for (name, roots), answer in zip(modules, facts["modules"], strict=True):
        if isinstance(answer, str):
            # Only an import can look into an extension. That may crash, so it is done apart.
            answer = ask(do="submodule", name=name, extension=answer, roots=roots).get("exists")
        if answer or name in met:
            present.add((name, roots))
    return replace(
        _find_devices(pool, inherited(settings), settings.frameworks) if devices else Machine(),
        interpreter=interpreter,
        version=facts["version"],
        search_path=tuple(facts["path"]),
        tags=tuple(facts["tags"]),
        modules=frozenset(present),
    )


def unmet_versions(versions: Mapping[str, str | None]) -> list[str]:
    """Given what is installed for each requirement such as `numpy>=2`, those that are not met.

    Example:
        >>> unmet_versions({"a>=2": "2.1rc1", "b<2": "2.0", "c": None})
        ['b<2', 'c']
    """
    return [name for name, version in versions.items() if not (version and _allows(name, version))]


def _allows(requirement: str, version: str) -> bool:
    from packaging.requirements import Requirement  # It is slow to import, and seldom needed.

    # `packaging` rejects `>=1.9.*`, `>=1.9+cpu` and `~=2`, by which authors mean `>=1.9` and `>=2`.
    requirement = re.sub(r"([<>~][^,*+]*)(?:\.\*|\+[\w.-]+)", r"\1", requirement)
    requirement = re.sub(r"~=(?=\d+(?![\d.!]))", ">=", requirement)
    try:
        wanted = Requirement(requirement).specifier
        # A Python that is built from a checkout has a version such as 3.14.0+.
        return not wanted or wanted.contains(version.rstrip("+"), prereleases=True)
    except ValueError:
        return False


def _ask_alone(pool: Pool, variables: Mapping[str, str], **request: object) -> Message:
    with pool.worker(Recipe(Frozen(variables))) as worker:
        return _ask(worker, **request)


def _ask(worker: Worker, **request: object) -> Message:
    """The reply, or under "failure" why there is none."""
    try:
        return worker.ask(request, _PROBE_SECONDS)
    except WorkerError as error:
        said = "" if error.raised else worker.capture.stderr_tail().strip().rpartition("\n")[2]
        return {"failure": first_line(error.reason) + (said and f": {said[:300]}")}


# Devices


class _Answer(NamedTuple):
    """What one framework, or the driver, found.

    Attributes:
        gpus: Those that it can use.
        kinds: Which of "rocm", "xpu" and "mps" it has.
        sees_any: Whether it sees a GPU, usable or not.
    """

    by: str
    note: str
    gpus: Gpus = ()
    kinds: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()
    sees_any: bool = False


def _find_devices(pool: Pool, variables: Mapping[str, str], frameworks: Sequence[str]) -> Machine:
    """Asks each of these frameworks that is installed, and the driver where none can answer."""
    installed = _ask_alone(pool, variables, do="installed", frameworks=frameworks)
    answers = []
    for name, may_have_device in installed.get("builds", {}).items():
        if may_have_device:
            answers.append(_ask_framework(pool, variables, name))
        else:
            answers.append(_Answer(name, "a CPU-only build"))
    # The driver only lists GPUs, so it must not bring back one that a framework found unusable.
    sees_any = any(answer.sees_any for answer in answers)
    if not answers or (installed["has_other_user"] and not sees_any):
        answers.append(_ask_driver(pool, variables))
    # It is not known which framework an example will use, so a GPU has to work with each.
    first, *others = [answer.gpus for answer in answers if answer.gpus] or [()]
    gpus = tuple(gpu for gpu in first if all(gpu in other for other in others))
    devices: dict[str, str] = {}
    for answer in answers:
        names = [kind.upper() for kind in answer.kinds - {"rocm"}]
        if answer.gpus and gpus:
            names += ["GPU", "ROCM" if "rocm" in answer.kinds else "CUDA"]
            names += ["MULTI_GPU"] if len(gpus) > 1 else []
        devices = dict.fromkeys(names, answer.by) | devices
    return Machine(
        devices=devices,
        gpus=gpus,
        notes=tuple(f"{answer.by}: {answer.note}" for answer in answers),
        warnings=tuple(warning for answer in answers for warning in answer.warnings),
    )


def _ask_framework(pool: Pool, variables: Mapping[str, str], name: str) -> _Answer:
    with pool.worker(Recipe(Frozen(variables))) as worker:
        seen = _ask(worker, do="count", framework=name)
        if failure := seen.get("failure"):
            warning = f"{name} could not be asked for its GPUs: {failure}"
            return _Answer(name, failure, warnings=(warning,))
        # ROCm prefers its own list to CUDA's.
        listed = ("rocm" in seen["kinds"] and variables.get(HIP_LIST)) or variables.get(CUDA_LIST)
        gpus = valid_entries(listed or _numbered(seen["gpus"]))[: seen["gpus"]]
        # A single GPU is tried in the same process, which saves a second import.
        trials = [_ask(worker, do="compute", framework=name)] if len(gpus) == 1 else []
    if len(gpus) > 1:
        trials = _try_each_alone(gpus, pool, variables, name)
    usable, warnings = {}, []
    for gpu, trial in zip(gpus, trials, strict=True):
        if "failure" in trial:
            warnings.append(f"GPU {gpu} is left out: {name}: {trial['failure']}")
        else:
            usable[gpu] = trial["model"] or f"GPU {gpu}"
    note = ", ".join(usable.values()) or ("can use none of its GPUs" if gpus else "sees no GPU")
    return _Answer(name, note, tuple(usable), frozenset(seen["kinds"]), tuple(warnings), bool(gpus))


def _try_each_alone(
    gpus: Sequence[str], pool: Pool, variables: Mapping[str, str], framework: str
) -> list[Message]:
    """Each GPU is tried as an example would get it, so that a fault of one hides no other."""
    compute = partial(_ask_alone, pool, do="compute", framework=framework)
    threads = ThreadPoolExecutor(pool.launcher.jobs)
    try:
        return list(threads.map(compute, [seeing_only([gpu], variables) for gpu in gpus]))
    finally:
        # After Ctrl-C the launcher ends the probes that are left.
        threads.shutdown(wait=False, cancel_futures=True)


def _ask_driver(pool: Pool, variables: Mapping[str, str]) -> _Answer:
    listing = _ask_alone(pool, variables, do="listing")
    if failure := listing.get("failure"):
        return _Answer("nvidia-smi", failure)
    uuids = [uuid for _, uuid in listing["gpus"]]
    listed = variables.get(CUDA_LIST, _numbered(len(uuids)))
    gpus = valid_entries(listed, uuids, listing["instances"])
    note = ", ".join(model.strip() for model, _ in listing["gpus"]) or "sees no GPU"
    if len(gpus) < len(uuids):
        note += f", of which {CUDA_LIST}={listed} shows {len(gpus)}"
    return _Answer("nvidia-smi", note, gpus)


def _numbered(count: int) -> str:
    return ",".join(map(str, range(count)))


def valid_entries(
    listed: str, uuids: Sequence[str] | None = None, instances: Sequence[str] = ()
) -> tuple[str, ...]:
    """The GPUs that `CUDA_VISIBLE_DEVICES` shows.

    As in CUDA, the list ends at its first invalid entry, and a repeated entry hides all GPUs.

    Args:
        uuids: Those of the machine's GPUs in order, if they are known.
        instances: Those of its MIG instances.

    Example:
        >>> valid_entries("0,2,-1,1"), valid_entries("1,5,0", ["GPU-a", "GPU-b"])
        (('0', '2'), ('1',))
    """
    entries: list[str] = []
    for entry in (entry.strip() for entry in listed.split(",")):
        if number := re.match(r"\+?([0-9]{1,9})", entry):
            name = str(int(number[1]))
            is_valid = uuids is None or int(name) < len(uuids)
        else:
            # The start of a UUID will do if it fits only one.
            name, fits = entry, sum(uuid.startswith(entry) for uuid in (*(uuids or ()), *instances))
            is_valid = entry.startswith(("GPU-", "MIG-")) and (uuids is None or fits == 1)
        if not is_valid:
            break
        if name in entries:
            return ()
        entries.append(name)
    return tuple(entries)
