"""PyTorch. Its emulated GPU is in `emulation`."""

from __future__ import annotations

import functools
import importlib
import inspect
import io
import os
import sys
import tokenize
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
    Ranks,
    Reprs,
)


def _rank_variables(rank: int, size: int, host: str, has_gpu: bool) -> dict[str, str]:
    import socket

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
    with suppress(OSError):
        for loopback in {name for _, name in socket.if_nameindex()} & {"lo", "lo0"}:
            variables |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"), loopback)
    return variables


def _provide_group(namespace: dict[str, Any], store: str, code: str, gpus: bool) -> None:
    """Joins the process group that the examples of `torch.distributed` take for granted."""
    from pathlib import Path

    dist = importlib.import_module("torch.distributed")
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    for name, value in (("dist", dist), ("rank", rank), ("world_size", size)):
        namespace.setdefault(name, value)
    if not (_makes_its_own_group(code) or dist.is_initialized()):
        backend = "cpu:gloo,cuda:nccl" if gpus else "gloo"
        # Meeting in a file leaves MASTER_PORT to the example.
        dist.init_process_group(backend, Path(store).as_uri(), rank=rank, world_size=size)
        _allow_another_group(dist)


def _makes_its_own_group(code: str) -> bool:
    """Comments and strings do not count: they often say that the group is taken for granted."""
    with suppress(SyntaxError, tokenize.TokenError):
        tokens = tokenize.generate_tokens(io.StringIO(code).readline)
        return any(token.string == "init_process_group" for token in tokens)
    return False


def _allow_another_group(dist: Any) -> None:
    """A function that the example calls may make a group, which torch refuses beside ours."""
    real, ours = dist.init_process_group, [dist.group.WORLD]

    @functools.wraps(real)
    def init_process_group(*arguments: object, **options: object) -> object:
        if ours and ours.pop() is dist.group.WORLD:
            dist.barrier()  # Another rank may still be connecting to this one.
            dist.destroy_process_group()
        return real(*arguments, **options)

    for module in list(sys.modules.values()):
        # Unlike getattr, this does not make a lazy module load.
        if inspect.getattr_static(module, "init_process_group", None) is real:
            vars(module)["init_process_group"] = init_process_group


def _emulate_gpu() -> None:
    from .emulation import install

    install()


def _fork_obstacle() -> str | None:
    is_started = getattr(sys.modules.get("torch.cuda"), "_initialized", False)
    return "a CUDA context" if is_started else None


def _wait_for_gpu(torch: Any) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    for gpu in range(count):
        # Waiting would start CUDA on an unused GPU. No public function says which those are.
        if count == 1 or torch._C._cuda_hasPrimaryContext(gpu):
            torch.cuda.synchronize(gpu)


_RANKS = Ranks(
    requirement="env:TORCH_DOCTEST_DISTRIBUTED",
    variables=_rank_variables,
    addresses=lambda rank, host, ports: {"MASTER_PORT": str(ports[0])},
    select_gpu=lambda gpu: when_imported("torch", lambda torch: torch.cuda.set_device(gpu)),
    provide_group=_provide_group,
    group_names=("dist", "rank", "world_size"),
    unsupported=(
        r"(?:Backend |ProcessGroup)gloo does not (?:support|implement) (\w+(?: sparse)?)"
        r"|Cannot use (ReduceOp\.\w+) with Gloo|no support for (\w+) in Gloo"
    ),
)
_GENERATOR = GlobalGenerator(
    seed_function="torch.manual_seed",
    seed_returns_value=True,
    draws=(
        r"torch\.(?:rand(?:n|int|perm)?(?:_like)?|normal|bernoulli|multinomial|poisson"
        r"|nn\.init\.(?:\w*(?:uniform|normal)|orthogonal|sparse)_"
        r"|nn\.functional\.(?:\w*dropout\w*|gumbel_softmax))"
    ),
    layers=rf"torch\.nn\.{RANDOM_LAYERS}",
    distributions=r"torch\.distributions\..+",
    methods=RANDOM_METHODS,
    module="torch",
    find=lambda torch: torch.default_generator,
    states=(
        lambda torch: torch.get_rng_state().tolist(),
        lambda torch: torch.cuda.is_initialized() and torch.cuda.get_rng_state().tolist(),
    ),
)
_PROBE = Probe(
    count_gpus=lambda torch: torch.cuda.device_count() if torch.cuda.is_available() else 0,
    gpu_model=lambda torch: torch.cuda.get_device_name(0),
    compute_on_gpu=lambda torch: torch.ones(1, device="cuda").sum().item(),
    kinds={
        "rocm": lambda torch: torch.version.hip,
        "xpu": lambda torch: torch.xpu.is_available(),
        "mps": lambda torch: torch.backends.mps.is_available(),
    },
    version_file="version.py",
)
FRAMEWORK = Framework(
    name="torch",
    shared_aliases={"nn": "torch.nn", "F": "torch.nn.functional", "dist": "torch.distributed"},
    companions=("torchvision", "triton"),
    reprs=Reprs(
        arrays=("tensor",),
        shapes=("torch.Size",),
        headings=("Parameter containing:",),
        fields=("dtype", "size", "device", "layout", "requires_grad", "grad_fn"),
        device_tag=r""",\s*device=['"](?:cpu|cuda|hip|mps|npu|xpu)(?::\d+)?['"]""",
        dtype_prefix="torch.",
    ),
    generator=_GENERATOR,
    uses_gpus=True,
    probe=_PROBE,
    device_calls=DeviceCalls(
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
    ),
    no_gpu_messages=(
        r"not compiled with CUDA|no NVIDIA driver|No (?:CUDA|HIP) GPUs|No CUDA device found"
        r"|ATen_cuda|linked with support for cuda|'CUDA' backend|dummy base class|doesn't have NCCL"
    ),
    variable_prefixes=("TORCH", "PYTORCH", "ATEN_"),
    # Without this, `torch.cuda.is_available()` starts CUDA.
    fork_variables={"PYTORCH_NVML_BASED_CUDA_CHECK": "1"},
    # Triton kernels go to its interpreter, and compiled functions run eagerly.
    emulation_variables={"TRITON_INTERPRET": "1", "TORCHDYNAMO_DISABLE": "1"},
    emulate_gpu=_emulate_gpu,
    fork_obstacle=_fork_obstacle,
    wait_for_gpu=_wait_for_gpu,
    ranks=_RANKS,
)
