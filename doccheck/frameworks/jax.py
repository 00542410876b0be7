"""JAX. It has no global generator: each draw is given a key."""

from __future__ import annotations

import os
from typing import Any

from .base import DeviceCalls, Framework, Probe, Reprs

_GPU_PLATFORMS = ("cuda", "gpu", "rocm")


class _Probe(Probe):
    def count_gpus(self, module: Any) -> int:
        return len(_gpus(module))

    def has_device(self, module: Any, kind: str) -> bool:
        versions = [gpu.client.platform_version for gpu in _gpus(module)]
        return kind == "rocm" and any("rocm" in version for version in versions)

    def gpu_model(self, module: Any) -> str:
        return str(_gpus(module)[0].device_kind)

    def compute_on_gpu(self, module: Any) -> None:
        (module.device_put(1.0, _gpus(module)[0]) + 1).item()


def _gpus(jax: Any) -> list[Any]:
    # By default JAX takes most of the memory of each GPU that it starts.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    try:
        return list(jax.devices("gpu"))
    except RuntimeError:  # It has no such back end.
        return []


class Jax(Framework):
    name = "jax"
    aliases = {"jnp": "jax.numpy"}
    reprs = Reprs(arrays=("Array", "DeviceArray"), fields=("dtype", "shape", "weak_type"))
    uses_gpus = True
    probe = _Probe()
    device_calls = DeviceCalls(
        taking_name=r"jax\.(?:(?:local_)?devices|config\.update)", implicit="jax"
    )
    no_gpu_messages = r"Unknown backend:? '?(?:gpu|cuda)"
    variable_prefixes = ("XLA_",)

    def adapt_variables(self, variables: dict[str, str], *, has_device: bool) -> None:
        """JAX raises when its GPU plug-in finds no device, unless it is told not to try."""
        if has_device:
            return
        platforms = variables.get("JAX_PLATFORMS", "").split(",")
        others = [name for name in platforms if name.strip() not in ("", *_GPU_PLATFORMS)]
        variables["JAX_PLATFORMS"] = ",".join(others) or "cpu"
        if variables.get("JAX_PLATFORM_NAME") in _GPU_PLATFORMS:
            del variables["JAX_PLATFORM_NAME"]
