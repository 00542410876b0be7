"""Finds the GPUs that can be used, and shows a worker only its own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from doccheck.frameworks import ALL
from doccheck.model.dialect import DEVICES
from doccheck.run.launcher import Launcher
from doccheck.run.process import Message, Worker, WorkerEndedError

PROBE_SECONDS = 120
_CUDA_LIST, _HIP_LIST = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


class Found(NamedTuple):
    """What all probes found. The fields are those of `Machine`."""

    devices: Mapping[str, str] = {}
    gpus: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class _Answer(NamedTuple):
    """What one framework, or the driver, found. `kinds` are the further facts, such as "rocm", that hold."""

    by: str
    note: str
    gpus: tuple[str, ...] = ()
    kinds: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()
    sees_any: bool = False


def seeing_only(
    gpus: Sequence[str], variables: Mapping[str, str], *, is_on_cpu: bool = False
) -> dict[str, str]:
    """`variables` for a process that sees these GPUs, numbered from 0. `is_on_cpu` says that it has no device."""
    shown = {**variables, **dict.fromkeys((_HIP_LIST, _CUDA_LIST), ",".join(gpus))}
    for framework in ALL:
        framework.adapt_variables(shown, has_device=not is_on_cpu)
    return shown


def valid_entries(
    listed: str, uuids: Sequence[str] | None = None, instances: Sequence[str] = ()
) -> tuple[str, ...]:
    """The GPUs that `CUDA_VISIBLE_DEVICES` shows. The list ends at its first invalid entry, and a repeat voids it.

    Args:
        uuids: Those of the machine's GPUs in order, if they are known.
        instances: Those of its MIG instances.

    Example:
        >>> valid_entries("0,2,-1,1"), valid_entries("1,5,0", ["GPU-a", "GPU-b"]), valid_entries("1,1")
        (('0', '2'), ('1',), ())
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
    """Asks the frameworks in throwaway processes, and the driver if something else could use what they cannot."""
    here = _ask_alone(launcher, variables, question="installed", frameworks=frameworks)
    answers = [
        _ask_framework(launcher, variables, name)
        if is_capable
        else _Answer(name, "a CPU-only build")
        for name, is_capable in here.get("builds", {}).items()
    ]
    # A GPU that a framework has found unusable stays left out.
    if not answers or (here["has_other_user"] and not any(answer.sees_any for answer in answers)):
        answers.append(_ask_driver(launcher, variables))
    lists = [answer.gpus for answer in answers if answer.gpus]
    # It is not known which framework an example will use, so a GPU has to work with each that can use any.
    gpus = tuple(gpu for gpu in lists[0] if all(gpu in other for other in lists)) if lists else ()
    devices = {
        name: answer.by for answer in reversed(answers) for name in _devices_in(answer, gpus)
    }
    notes = tuple(f"{answer.by}: {answer.note}" for answer in answers)
    return Found(
        devices, gpus, notes, tuple(warning for answer in answers for warning in answer.warnings)
    )


def _devices_in(answer: _Answer, usable: Sequence[str]) -> list[str]:
    count, rocm = len(usable) if answer.gpus else 0, "rocm" in answer.kinds
    present = {
        "GPU": count,
        "CUDA": count and not rocm,
        "ROCM": count and rocm,
        "MULTI_GPU": count > 1,
    }
    return [name for name in DEVICES if present.get(name, name.lower() in answer.kinds)]


def _ask_framework(launcher: Launcher, variables: Mapping[str, str], name: str) -> _Answer:
    from concurrent.futures import ThreadPoolExecutor

    worker = launcher.spawn(variables)
    seen = _ask(worker, question="count", framework=name)
    kinds = frozenset(kind for kind in ("rocm", "xpu", "mps") if seen.get(kind))
    gpus = _first_visible(seen.get("gpus", 0), variables, is_rocm="rocm" in kinds)
    trials = [_ask(worker, question="compute", framework=name)] if len(gpus) == 1 else []
    launcher.end(worker)
    if failure := seen.get("failure"):
        return _Answer(
            name, failure, warnings=(f"{name} could not be asked for its GPUs: {failure}",)
        )

    def try_alone(gpu: str) -> Message:
        """Each GPU is tried as an example would get it, so that a fault of one cannot hide the others."""
        return _ask_alone(
            launcher, seeing_only([gpu], variables), question="compute", framework=name
        )

    if len(gpus) > 1:
        pool = ThreadPoolExecutor(launcher.jobs)
        try:
            trials = list(pool.map(try_alone, gpus))
        finally:
            pool.shutdown(
                wait=False, cancel_futures=True
            )  # After Ctrl-C the launcher ends the probes that are left.
    results = dict(zip(gpus, trials, strict=True))
    usable = {
        gpu: trial["model"] or f"GPU {gpu}"
        for gpu, trial in results.items()
        if "failure" not in trial
    }
    warnings = (
        f"GPU {gpu} is left out: {name}: {results[gpu]['failure']}"
        for gpu in gpus
        if gpu not in usable
    )
    note = ", ".join(usable.values()) or ("can use none of its GPUs" if gpus else "sees no GPU")
    return _Answer(name, note, tuple(usable), kinds, tuple(warnings), bool(gpus))


def _first_visible(count: int, variables: Mapping[str, str], *, is_rocm: bool) -> tuple[str, ...]:
    """The names of the GPUs that a framework has counted. Only HIP reads its own list, and that before CUDA's."""
    listed = (variables.get(_HIP_LIST) if is_rocm else None) or variables.get(_CUDA_LIST)
    return valid_entries(listed)[:count] if listed else tuple(map(str, range(count)))


def _ask_driver(launcher: Launcher, variables: Mapping[str, str]) -> _Answer:
    listing = _ask_alone(launcher, variables, question="listing")
    if failure := listing.get("failure"):
        return _Answer("nvidia-smi", failure)
    models, uuids = (
        [model.strip() for model, _ in listing["gpus"]],
        [uuid for _, uuid in listing["gpus"]],
    )
    listed = variables.get(_CUDA_LIST)
    gpus = (
        tuple(map(str, range(len(uuids))))
        if listed is None
        else valid_entries(listed, uuids, listing["instances"])
    )
    hidden = (
        f", of which {_CUDA_LIST}={listed} shows {len(gpus)}" if len(gpus) < len(models) else ""
    )
    return _Answer("nvidia-smi", f"{', '.join(models)}{hidden}" if models else "sees no GPU", gpus)


def _ask_alone(launcher: Launcher, variables: Mapping[str, str], **request: object) -> Message:
    worker = launcher.spawn(variables)
    reply = _ask(worker, **request)
    launcher.end(worker)
    return reply


def _ask(worker: Worker, **request: object) -> Message:
    """The reply, or under "failure" why there is none."""
    try:
        reply = worker.ask({"do": "machine", **request}, PROBE_SECONDS)
    except WorkerEndedError as ended:
        said = worker.capture.stderr_tail().strip().rpartition("\n")[2][:300]
        return {"failure": f"{ended.reason}: {said}" if said else ended.reason}
    return (
        {"failure": reply["error"]["message"].strip().partition("\n")[0][:300]}
        if "error" in reply
        else reply
    )
