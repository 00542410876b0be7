"""PaddlePaddle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .base import (
    RANDOM_LAYERS,
    RANDOM_METHODS,
    DeviceCalls,
    Framework,
    GlobalGenerator,
    Probe,
    Reprs,
)

_RANK_VARIABLES = ("TRAINER_ID", "GLOBAL_RANK", "LOCAL_RANK", "RANK_IN_NODE")
_SIZE_VARIABLES = ("TRAINERS_NUM", "GLOBAL_SIZE", "LOCAL_SIZE")


class _Generator(GlobalGenerator):
    seed_function = "paddle.seed"
    seed_returns_value = True
    draws = (
        r"paddle\.(?:tensor\.)?(?:random\.)?(?:rand(?:n|int|perm)?(?:_like)?|uniform|gaussian"
        r"|(?:standard_|log_)?normal|bernoulli|binomial|multinomial|poisson|standard_gamma"
        r"|nn\.functional\.(?:\w*dropout\w*|gumbel_softmax))"
    )
    layers = rf"paddle\.nn\.{RANDOM_LAYERS}"
    distributions = r"paddle\.distribution\..+"
    methods = RANDOM_METHODS
    module = "paddle"

    def find(self, module: Any) -> Any:
        return module.base.core.default_cpu_generator()

    def state(self, module: Any) -> object:
        return module.get_rng_state("cpu")

    def device_state(self, module: Any) -> object:
        return module.get_rng_state()


class _Probe(Probe):
    version_file = "version/__init__.py"

    def count_gpus(self, module: Any) -> int:
        device = module.device
        return device.cuda.device_count() if device.is_compiled_with_cuda() else 0

    def has_device(self, module: Any, kind: str) -> bool:
        device = module.device
        if kind == "xpu":
            return bool(device.is_compiled_with_xpu() and device.xpu.device_count())
        return kind == "rocm" and device.is_compiled_with_rocm()

    def gpu_model(self, module: Any) -> str:
        return str(module.device.cuda.get_device_name(0))

    def compute_on_gpu(self, module: Any) -> None:
        module.to_tensor([1.0], place=module.CUDAPlace(0)).sum().item()


class Paddle(Framework):
    name = "paddle"
    shared_aliases = {"nn": "paddle.nn", "F": "paddle.nn.functional", "dist": "paddle.distributed"}
    reprs = Reprs(
        arrays=("Tensor",),
        shapes=("paddle.Size",),
        headings=("Parameter containing:",),
        fields=("dtype", "shape", "place", "stop_gradient"),
        device_tag=r"place=(?:\w*Place\([\w:]*\)|CPUPlace|CUDAPinnedPlace)",
        dtype_prefix="paddle.",
    )
    generator = _Generator()
    uses_gpus = True
    probe = _Probe()
    device_calls = DeviceCalls(
        needing={
            r"paddle\.device\.cuda\..+|(?:.+\.)?CUDA(?:Pinned)?Place": "GPU",
            r"paddle\.device\.xpu\..+|(?:.+\.)?XPUPlace": "XPU",
        },
        harmless=r"paddle\.device\.\w+\.(?:is_\w+|device_count|empty_cache|manual_seed\w*"
        r"|(?:max_)?memory_(?:allocated|reserved|stats)\w*)",
        taking_name=r"paddle\.(?:device\.)?set_device",
        implicit=r"init_parallel_env|fleet\.init",
        set_default="paddle.device.set_device",
        names={"GPU": "gpu", "CUDA": "gpu", "ROCM": "gpu", "XPU": "xpu"},
    )
    no_gpu_messages = (
        r"not compiled with (?:CUDA|GPU)|Cannot use GPU|CPU only version|device should not be 'gpu"
    )
    variable_prefixes = ("FLAGS_",)
    ranks_requirement = "env:DISTRIBUTED"

    def adapt_variables(self, variables: dict[str, str], *, has_device: bool) -> None:
        variables.pop("FLAGS_selected_gpus", None)  # It names GPUs by their old numbers.

    def rank_variables(self, rank: int, size: int, host: str, *, has_gpu: bool) -> dict[str, str]:
        return {
            **{f"PADDLE_{name}": str(rank) for name in _RANK_VARIABLES},
            **{f"PADDLE_{name}": str(size) for name in _SIZE_VARIABLES},
            "POD_IP": host,
            "PADDLE_NNODES": "1",
            "PADDLE_DISTRI_BACKEND": "nccl" if has_gpu else "gloo",
            **({"FLAGS_selected_gpus": str(rank)} if has_gpu else {}),
        }

    def rank_addresses(self, rank: int, host: str, ports: Sequence[int]) -> dict[str, str]:
        master, *endpoints = (f"{host}:{port}" for port in ports)
        return {
            "PADDLE_MASTER": master,
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
            "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        }
