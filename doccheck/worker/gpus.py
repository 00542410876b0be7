"""Asks a framework or the driver about the GPUs. That starts CUDA, so the process is thrown away afterwards."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import shutil
import sys
from contextlib import suppress

from .channel import Message

# Where each framework says what it was built for.
_VERSION_FILES = {"torch": "version.py", "paddle": "version/__init__.py"}
_BUILT_FOR = re.compile(
    r"^(?:cuda|hip|xpu|cuda_version|hip_version|xpu_xre_version)\b[^=\n]*=\s*(.*)", re.MULTILINE
)
# These can use a GPU that torch and Paddle cannot.
_OTHER_USERS = ("cupy", "jax")


def installed(request: Message) -> Message:
    """For each framework that is installed, whether it may be able to use a device. Nothing is imported."""
    builds = {name: not _is_cpu_build(name) for name in request["frameworks"] if _folder_of(name)}
    return {"builds": builds, "has_other_user": any(map(_folder_of, _OTHER_USERS))}


def _folder_of(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _is_cpu_build(name: str) -> bool:
    """Whether the framework's version file rules out a GPU. Reading that takes seconds less than an import."""
    try:
        with open(
            os.path.join(_folder_of(name) or "", _VERSION_FILES[name]), encoding="utf-8"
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
    return _count_in_torch() if request["framework"] == "torch" else _count_in_paddle()


def _count_in_torch() -> Message:
    torch = importlib.import_module("torch")
    found: Message = {"gpus": torch.cuda.device_count() if torch.cuda.is_available() else 0}
    # Each of these is missing from some release.
    with suppress(AttributeError):
        found["rocm"] = bool(torch.version.hip)
    with suppress(AttributeError):
        found["xpu"] = bool(torch.xpu.is_available())
    with suppress(AttributeError):
        found["mps"] = bool(torch.backends.mps.is_available())
    return found


def _count_in_paddle() -> Message:
    paddle = importlib.import_module("paddle")
    found: Message = {
        "gpus": paddle.device.cuda.device_count() if paddle.device.is_compiled_with_cuda() else 0
    }
    with suppress(AttributeError):
        found["rocm"] = bool(paddle.device.is_compiled_with_rocm())
    with suppress(AttributeError):
        found["xpu"] = bool(
            paddle.device.is_compiled_with_xpu() and paddle.device.xpu.device_count()
        )
    return found


def compute(request: Message) -> Message:
    """Uses the first visible GPU, and gives its model. That raises if it is full, or has no kernels in this build."""
    framework, model = importlib.import_module(request["framework"]), ""
    if not count(request)["gpus"]:
        raise RuntimeError("it is not there when it is the only visible one")
    is_torch = request["framework"] == "torch"
    with suppress(AttributeError):
        model = (framework.cuda if is_torch else framework.device.cuda).get_device_name(0)
    with suppress(AttributeError):
        one = (
            framework.ones(1, device="cuda")
            if is_torch
            else framework.to_tensor([1.0], place=framework.CUDAPlace(0))
        )
        one.sum().item()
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
