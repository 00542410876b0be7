"""PyTorch. The other modules here run only in a worker: its process group, and an emulated GPU."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..after_import import when_imported
from ..base import (
    RANDOM_LAYERS,
    RANDOM_METHODS,
    DeviceCalls,
    Framework,
    GlobalGenerator,
    Probe,
    Reprs,
)


class _Generator(GlobalGenerator):
    seed_function = "torch.manual_seed"
    seed_returns_value = True
    draws = (
        r"torch\.(?:rand(?:n|int|perm)?(?:_like)?|normal|bernoulli|multinomial|poisson"
        r"|nn\.init\.(?:\w*(?:uniform|normal)|orthogonal|sparse)_"
        r"|nn\.functional\.(?:\w*dropout\w*|gumbel_softmax))"
    )
    layers = rf"torch\.nn\.{RANDOM_LAYERS}"
    distributions = r"torch\.distributions\..+"
    methods = RANDOM_METHODS
    module = "torch"

    def find(self, module: Any) -> Any:
        return module.default_generator

    def state(self, module: Any) -> object:
        return module.get_rng_state().tolist()

    def device_state(self, module: Any) -> object:
        return module.cuda.is_initialized() and module.cuda.get_rng_state().tolist()


class _Probe(Probe):
    version_file = "version.py"

    def count_gpus(self, module: Any) -> int:
        return module.cuda.device_count() if module.cuda.is_available() else 0

    def has_device(self, module: Any, kind: str) -> bool:
        if kind == "rocm":
            return bool(module.version.hip)
        return bool((module.xpu if kind == "xpu" else module.backends.mps).is_available())

    def gpu_model(self, module: Any) -> str:
        return str(module.cuda.get_device_name(0))

    def compute_on_gpu(self, module: Any) -> None:
        module.ones(1, device="cuda").sum().item()


class Torch(Framework):
    name = "torch"
    shared_aliases = {"nn": "torch.nn", "F": "torch.nn.functional", "dist": "torch.distributed"}
    companions = ("torchvision", "triton")
    reprs = Reprs(
        arrays=("tensor",),
        shapes=("torch.Size",),
        headings=("Parameter containing:",),
        fields=("dtype", "size", "device", "layout", "requires_grad", "grad_fn"),
        device_tag=r""",\s*device=['"](?:cpu|cuda|hip|mps|npu|xpu)(?::\d+)?['"]""",
        dtype_prefix="torch.",
    )
    generator = _Generator()
    uses_gpus = True
    probe = _Probe()
    device_calls = DeviceCalls(
        needing={r"torch\.cuda\..+": "GPU", r"torch\.xpu\..+": "XPU", r"torch\.mps\..+": "MPS"},
        harmless=r"torch\.\w+\.(?:is_\w+|has_\w+|device_count|(?:manual_)?seed(?:_all)?|empty_cache"
        r"|amp\..*|jiterator\..*|get_arch_list|get_gencode_flags|get_rng_state_all|\w+Error"
        r"|(?:max_)?memory_(?:allocated|reserved|stats)\w*)",
        taking_name=r"torch\.(?:set_default_device|Generator|Stream|Event"
        r"|.*(?:init_device_mesh|DeviceMesh))",
        naming=r"torch\.device",
        numbering=(
            "torch",
            "accelerate",
            "diffusers",
            "peft",
            "sentence_transformers",
            "transformers",
        ),
        implicit=r"triton|accelerat|pin_memory|device_map",
        set_default="torch.set_default_device",
        names={"GPU": "cuda", "CUDA": "cuda", "ROCM": "cuda", "XPU": "xpu", "MPS": "mps"},
    )
    no_gpu_messages = (
        r"not compiled with CUDA|no NVIDIA driver|No (?:CUDA|HIP) GPUs|No CUDA device found"
        r"|ATen_cuda|linked with support for cuda|'CUDA' backend|dummy base class|doesn't have NCCL"
    )
    variable_prefixes = ("TORCH", "PYTORCH", "ATEN_")
    # Without this, `torch.cuda.is_available()` starts CUDA.
    fork_variables = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    ranks_requirement = "env:TORCH_DOCTEST_DISTRIBUTED"
    group_names = ("dist", "rank", "world_size")
    unsupported_collective = (
        r"(?:Backend |ProcessGroup)gloo does not (?:support|implement) (\w+(?: sparse)?)"
        r"|Cannot use (ReduceOp\.\w+) with Gloo|no support for (\w+) in Gloo"
    )
    # Triton kernels go to its interpreter, and compiled functions run eagerly.
    emulation_variables = {"TRITON_INTERPRET": "1", "TORCHDYNAMO_DISABLE": "1"}

    def rank_variables(self, rank: int, size: int, host: str, *, has_gpu: bool) -> dict[str, str]:
        variables = {
            **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)),
            **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(size)),
            "MASTER_ADDR": host,
            "GROUP_RANK": "0",
            "GROUP_WORLD_SIZE": "1",
            "ROLE_NAME": "default",
            "TORCHELASTIC_RUN_ID": "none",
            "TORCHELASTIC_RESTART_COUNT": "0",
            "TORCHELASTIC_MAX_RESTARTS": "0",
            # There is no agent, so rank 0 has to host the store.
            "TORCHELASTIC_USE_AGENT_STORE": "False",
            # An emulated GPU takes its number from this.
            "DOCCHECK_RANK": f"{rank}/{size}",
        }
        # Without these, gloo listens at whatever address the host's name has.
        if loopback := _loopback_interface():
            variables |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"), loopback)
        return variables

    def rank_addresses(self, rank: int, host: str, ports: Sequence[int]) -> dict[str, str]:
        return {"MASTER_PORT": str(ports[0])}

    def fork_obstacle(self) -> str | None:
        is_started = getattr(sys.modules.get("torch.cuda"), "_initialized", False)
        return "a CUDA context" if is_started else None

    def select_gpu(self, gpu: int) -> None:
        when_imported("torch", lambda torch: torch.cuda.set_device(gpu))

    def provide_group(self, namespace: dict[str, Any], store: str, code: str, gpus: bool) -> None:
        from .group import provide_group

        provide_group(namespace, store, code, gpus)

    def emulate_gpu(self) -> None:
        from .emulation import install

        install()


def _loopback_interface() -> str | None:
    import socket

    with suppress(OSError):
        return next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None)
    return None
