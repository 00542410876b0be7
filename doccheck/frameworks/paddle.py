"""PaddlePaddle."""

from collections.abc import Sequence

from .base import (
    RANDOM_LAYERS,
    RANDOM_METHODS,
    DeviceCalls,
    Framework,
    GlobalGenerator,
    Probe,
    Ranks,
    Reprs,
)

_RANK_VARIABLES = ("TRAINER_ID", "GLOBAL_RANK", "LOCAL_RANK", "RANK_IN_NODE")
_SIZE_VARIABLES = ("TRAINERS_NUM", "GLOBAL_SIZE", "LOCAL_SIZE")


def _rank_variables(rank: int, size: int, host: str, has_gpu: bool) -> dict[str, str]:
    return {
        **{f"PADDLE_{name}": str(rank) for name in _RANK_VARIABLES},
        **{f"PADDLE_{name}": str(size) for name in _SIZE_VARIABLES},
        "POD_IP": host,
        "PADDLE_NNODES": "1",
        "PADDLE_DISTRI_BACKEND": "nccl" if has_gpu else "gloo",
        **({"FLAGS_selected_gpus": str(rank)} if has_gpu else {}),
    }


def _rank_addresses(rank: int, host: str, ports: Sequence[int]) -> dict[str, str]:
    master, *endpoints = (f"{host}:{port}" for port in ports)
    return {
        "PADDLE_MASTER": master,
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }


_GENERATOR = GlobalGenerator(
    seed_function="paddle.seed",
    seed_returns_value=True,
    draws=(
        r"paddle\.(?:tensor\.)?(?:random\.)?(?:rand(?:n|int|perm)?(?:_like)?|uniform|gaussian"
        r"|(?:standard_|log_)?normal|bernoulli|binomial|multinomial|poisson|standard_gamma"
        r"|nn\.functional\.(?:\w*dropout\w*|gumbel_softmax))"
    ),
    layers=rf"paddle\.nn\.{RANDOM_LAYERS}",
    distributions=r"paddle\.distribution\..+",
    methods=RANDOM_METHODS,
    module="paddle",
    find=lambda paddle: paddle.base.core.default_cpu_generator(),
    states=(lambda paddle: paddle.get_rng_state("cpu"), lambda paddle: paddle.get_rng_state()),
)
_PROBE = Probe(
    count_gpus=lambda paddle: (
        paddle.device.cuda.device_count() if paddle.device.is_compiled_with_cuda() else 0
    ),
    gpu_model=lambda paddle: paddle.device.cuda.get_device_name(0),
    compute_on_gpu=lambda paddle: paddle.to_tensor([1.0], place=paddle.CUDAPlace(0)).sum().item(),
    kinds={
        "rocm": lambda paddle: paddle.device.is_compiled_with_rocm(),
        "xpu": lambda paddle: (
            paddle.device.is_compiled_with_xpu() and paddle.device.xpu.device_count()
        ),
    },
    version_file="version/__init__.py",
)
FRAMEWORK = Framework(
    name="paddle",
    shared_aliases={"nn": "paddle.nn", "F": "paddle.nn.functional", "dist": "paddle.distributed"},
    reprs=Reprs(
        arrays=("Tensor",),
        shapes=("paddle.Size",),
        headings=("Parameter containing:",),
        fields=("dtype", "shape", "place", "stop_gradient"),
        device_tag=r"place=(?:\w*Place\([\w:]*\)|CPUPlace|CUDAPinnedPlace)",
        dtype_prefix="paddle.",
    ),
    generator=_GENERATOR,
    uses_gpus=True,
    probe=_PROBE,
    device_calls=DeviceCalls(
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
    ),
    no_gpu_messages=(
        r"not compiled with (?:CUDA|GPU)|Cannot use GPU|CPU only version|device should not be 'gpu"
    ),
    variable_prefixes=("FLAGS_",),
    # This variable names GPUs by their old numbers.
    adapt_variables=lambda variables, has_device: variables.pop("FLAGS_selected_gpus", None),
    ranks=Ranks("env:DISTRIBUTED", _rank_variables, _rank_addresses),
)
