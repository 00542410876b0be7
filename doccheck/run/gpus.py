"""Finds the GPUs that can be used, and shows a worker only its own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from doccheck.frameworks import ALL
from doccheck.run.launcher import Launcher
from doccheck.run.process import Message, Worker, WorkerEndedError

_PROBE_SECONDS = 120
_CUDA_LIST, _HIP_LIST = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


class Found(NamedTuple):
    """What all probes found. The fields are those of `Machine`."""

    devices: Mapping[str, str] = {}
    gpus: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class _Answer(NamedTuple):
    """What one framework, or the driver, found.

    Attributes:
        gpus: Those that it can use.
        kinds: Which of "rocm", "xpu" and "mps" it has.
        sees_any: Whether it sees a GPU, usable or not.
    """

    by: str
    note: str
    gpus: tuple[str, ...] = ()
    kinds: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()
    sees_any: bool = False


def seeing_only(
    gpus: Sequence[str], variables: Mapping[str, str], *, is_on_cpu: bool = False
) -> dict[str, str]:
    """`variables` for a process that sees these GPUs as 0, 1... `is_on_cpu`: it has no device."""
    shown = {**variables, **dict.fromkeys((_HIP_LIST, _CUDA_LIST), ",".join(gpus))}
    for framework in ALL:
        framework.adapt_variables(shown, not is_on_cpu)
    return shown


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


def probe(launcher: Launcher, variables: Mapping[str, str], frameworks: Sequence[str]) -> Found:
    """Asks each of these frameworks that is installed, and the driver where none can answer."""
    installed = ask_alone(launcher, variables, question="installed", frameworks=frameworks)
    answers = []
    for name, may_have_device in installed.get("builds", {}).items():
        if may_have_device:
            answers.append(_ask_framework(launcher, variables, name))
        else:
            answers.append(_Answer(name, "a CPU-only build"))
    # The driver only lists GPUs, so it must not bring back one that a framework found unusable.
    sees_any = any(answer.sees_any for answer in answers)
    if not answers or (installed["has_other_user"] and not sees_any):
        answers.append(_ask_driver(launcher, variables))
    # It is not known which framework an example will use, so a GPU has to work with each.
    first, *others = [answer.gpus for answer in answers if answer.gpus] or [()]
    gpus = tuple(gpu for gpu in first if all(gpu in other for other in others))
    devices: dict[str, str] = {}
    for answer in answers:
        devices = dict.fromkeys(_devices_in(answer, gpus), answer.by) | devices
    notes = tuple(f"{answer.by}: {answer.note}" for answer in answers)
    warnings = tuple(warning for answer in answers for warning in answer.warnings)
    return Found(devices, gpus, notes, warnings)


def _devices_in(answer: _Answer, usable: Sequence[str]) -> list[str]:
    devices = [kind.upper() for kind in answer.kinds - {"rocm"}]
    if answer.gpus and usable:
        devices += ["GPU", "ROCM" if "rocm" in answer.kinds else "CUDA"]
        devices += ["MULTI_GPU"] if len(usable) > 1 else []
    return devices


def _ask_framework(launcher: Launcher, variables: Mapping[str, str], name: str) -> _Answer:
    worker = launcher.spawn(variables)
    seen = _ask(worker, question="count", framework=name)
    kinds = frozenset(seen.get("kinds", ()))
    gpus = _first_visible(seen.get("gpus", 0), variables, is_rocm="rocm" in kinds)
    # A single GPU is tried in the same process, which saves a second import.
    trials = [_ask(worker, question="compute", framework=name)] if len(gpus) == 1 else []
    launcher.end(worker)
    if failure := seen.get("failure"):
        warning = f"{name} could not be asked for its GPUs: {failure}"
        return _Answer(name, failure, warnings=(warning,))
    if len(gpus) > 1:
        trials = _try_each_alone(gpus, launcher, variables, name)
    usable, warnings = {}, []
    for gpu, trial in zip(gpus, trials, strict=True):
        if "failure" in trial:
            warnings.append(f"GPU {gpu} is left out: {name}: {trial['failure']}")
        else:
            usable[gpu] = trial["model"] or f"GPU {gpu}"
    note = ", ".join(usable.values()) or ("can use none of its GPUs" if gpus else "sees no GPU")
    return _Answer(name, note, tuple(usable), kinds, tuple(warnings), bool(gpus))


def _try_each_alone(
    gpus: Sequence[str], launcher: Launcher, variables: Mapping[str, str], framework: str
) -> list[Message]:
    """Each GPU is tried as an example would get it, so that a fault of one hides no other."""
    from concurrent.futures import ThreadPoolExecutor

    compute = partial(ask_alone, launcher, question="compute", framework=framework)
    pool = ThreadPoolExecutor(launcher.jobs)
    try:
        return list(pool.map(compute, [seeing_only([gpu], variables) for gpu in gpus]))
    finally:
        # After Ctrl-C the launcher ends the probes that are left.
        pool.shutdown(wait=False, cancel_futures=True)


def _first_visible(count: int, variables: Mapping[str, str], *, is_rocm: bool) -> tuple[str, ...]:
    """The names of the GPUs that a framework has counted. ROCm prefers its own list to CUDA's."""
    listed = (variables.get(_HIP_LIST) if is_rocm else None) or variables.get(_CUDA_LIST)
    return valid_entries(listed)[:count] if listed else tuple(map(str, range(count)))


def _ask_driver(launcher: Launcher, variables: Mapping[str, str]) -> _Answer:
    listing = ask_alone(launcher, variables, question="listing")
    if failure := listing.get("failure"):
        return _Answer("nvidia-smi", failure)
    uuids = [uuid for _, uuid in listing["gpus"]]
    listed = variables.get(_CUDA_LIST, ",".join(map(str, range(len(uuids)))))
    gpus = valid_entries(listed, uuids, listing["instances"])
    note = ", ".join(model.strip() for model, _ in listing["gpus"]) or "sees no GPU"
    if len(gpus) < len(uuids):
        note += f", of which {_CUDA_LIST}={listed} shows {len(gpus)}"
    return _Answer("nvidia-smi", note, gpus)


def ask_alone(launcher: Launcher, variables: Mapping[str, str], **request: object) -> Message:
    """Has a throwaway process answer a question of `worker.machine`, as `_ask` does."""
    worker = launcher.spawn(variables)
    reply = _ask(worker, **request)
    launcher.end(worker)
    return reply


def _ask(worker: Worker, **request: object) -> Message:
    """The reply, or under "failure" why there is none."""
    try:
        reply = worker.ask({"do": "machine", **request}, _PROBE_SECONDS)
    except WorkerEndedError as ended:
        said = worker.capture.stderr_tail().strip().rpartition("\n")[2][:300]
        return {"failure": f"{ended.reason}: {said}" if said else ended.reason}
    if "error" in reply:
        return {"failure": reply["error"]["message"].strip().partition("\n")[0][:300]}
    return reply
