"""JAX. It has no global generator: each draw is given a key."""

import os
from typing import Any

from .base import DeviceCalls, Framework, Probe, Reprs

_GPU_PLATFORMS = ("cuda", "gpu", "rocm")


def _gpus(jax: Any) -> list[Any]:
    # By default JAX takes most of the memory of each GPU that it starts.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    try:
        return list(jax.devices("gpu"))
    except RuntimeError:  # It has no such back end.
        return []


def _adapt_variables(variables: dict[str, str], has_device: bool) -> None:
    """JAX raises when its GPU plug-in finds no device, unless it is told not to try."""
    if has_device:
        return
    platforms = variables.get("JAX_PLATFORMS", "").split(",")
    others = [name for name in platforms if name.strip() not in ("", *_GPU_PLATFORMS)]
    variables["JAX_PLATFORMS"] = ",".join(others) or "cpu"
    if variables.get("JAX_PLATFORM_NAME") in _GPU_PLATFORMS:
        del variables["JAX_PLATFORM_NAME"]


_PROBE = Probe(
    count_gpus=lambda jax: len(_gpus(jax)),
    gpu_model=lambda jax: _gpus(jax)[0].device_kind,
    compute_on_gpu=lambda jax: (jax.device_put(1.0, _gpus(jax)[0]) + 1).item(),
    kinds={"rocm": lambda jax: any("rocm" in gpu.client.platform_version for gpu in _gpus(jax))},
)
FRAMEWORK = Framework(
    name="jax",
    aliases={"jnp": "jax.numpy"},
    reprs=Reprs(arrays=("Array", "DeviceArray"), fields=("dtype", "shape", "weak_type")),
    uses_gpus=True,
    probe=_PROBE,
    device_calls=DeviceCalls(
        taking_name=r"jax\.(?:(?:local_)?devices|config\.update)", implicit="jax"
    ),
    no_gpu_messages=r"Unknown backend:? '?(?:gpu|cuda)",
    variable_prefixes=("XLA_",),
    adapt_variables=_adapt_variables,
)
