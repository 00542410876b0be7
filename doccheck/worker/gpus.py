"""Asks a framework or the driver about the GPUs. That starts CUDA, so the process is thrown away afterwards."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import shutil
import sys
from contextlib import suppress

from ..frameworks import ALL, PROBES
from .channel import Message

# The lines of a version file that name a toolkit which the framework was built with.
_BUILT_FOR = re.compile(
    r"^(?:cuda|hip|xpu|cuda_version|hip_version|xpu_xre_version)\b[^=\n]*=\s*(.*)", re.MULTILINE
)


def installed(request: Message) -> Message:
    """Which frameworks are there to ask, and whether each may have a device. Nothing is imported."""
    builds = {name: not _is_cpu_build(name) for name in request["frameworks"] if _folder_of(name)}
    others = [framework.name for framework in ALL if framework.uses_gpus and not framework.probe]
    return {"builds": builds, "has_other_user": any(map(_folder_of, others))}


def _folder_of(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _is_cpu_build(name: str) -> bool:
    """Whether the framework's version file rules out a GPU. Reading that takes seconds less than an import."""
    try:
        with open(
            os.path.join(_folder_of(name) or "", PROBES[name].version_file), encoding="utf-8"
        ) as file:
            values = _BUILT_FOR.findall(file.read())
    except OSError:
        return False
    nothing = all(
        value.strip() in ("None", "'False'") or value.startswith(("Cuda", "hip_"))
        for value in values
    )
    return len(values) >= 3 and nothing and sys.platform != "darwin"


def count(request: Message) -> Message:
    """How many GPUs a framework sees, and which other kinds of device."""
    probe, module = PROBES[request["framework"]], importlib.import_module(request["framework"])
    found: Message = {"gpus": probe.count_gpus(module)}
    for kind in ("rocm", "xpu", "mps"):
        with suppress(AttributeError):  # Each of these is missing from some release.
            found[kind] = probe.has_device(module, kind)
    return found


def compute(request: Message) -> Message:
    """Uses the first visible GPU, and gives its model."""
    probe, module = PROBES[request["framework"]], importlib.import_module(request["framework"])
    if not probe.count_gpus(module):
        raise RuntimeError("it is not there when it is the only visible one")
    model = ""
    with suppress(AttributeError):
        model = probe.gpu_model(module)
    with suppress(AttributeError):
        probe.compute_on_gpu(module)
    return {"model": model}


def listing(request: Message) -> Message:
    """What the driver lists, whichever GPUs are visible."""
    if not shutil.which("nvidia-smi"):
        return {"failure": "not installed"}
    import subprocess

    done = subprocess.run(
        ["nvidia-smi", "-L"], capture_output=True, text=True, errors="replace", check=False
    )
    gpus = re.findall(r"^GPU \d+: ([^(\n]*)(?:.*\(UUID: ([^)\n]+))?", done.stdout, re.MULTILINE)
    if done.returncode and not gpus:
        said = f"{done.stdout}\n{done.stderr}".strip().partition("\n")[0]
        return {"failure": said or f"exited with code {done.returncode}"}
    return {"gpus": gpus, "instances": re.findall(r"\(UUID: (MIG-[^)\n]+)", done.stdout)}
