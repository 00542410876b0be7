"""Presets: values that stand between the defaults and a project's own settings."""

from __future__ import annotations

PRESETS: dict[str, dict[str, object]] = {
    "pytorch": {
        "setup": "import torch\nfrom torch import nn\nimport torch.nn.functional as F",
        "frameworks": ["torch"],
        "device-aliases": {
            "TORCH_DOCTEST_CUDA": "GPU",
            "TORCH_DOCTEST_CUDA1": "MULTI_GPU",
            "TORCH_DOCTEST_MPS": "MPS",
        },
        "probes": {
            "TORCH_DOCTEST_LAPACK": "import torch; torch._C.has_lapack",
            "TORCH_DOCTEST_QENGINE": "import torch; torch.backends.quantized.engine != 'none'",
            "TORCH_DOCTEST_ONNX": "import onnx, onnxscript; True",
        },
        "known-requirements": [
            f"TORCH_DOCTEST_{name}"
            for name in (
                *("ANOMALY", "AUTOGRAD", "AUTOGRAD_PROFILER", "CPP_EXT", "DATALOADER"),
                *("DISTRIBUTED", "FUTURES", "HUB", "MONITOR"),
            )
        ],
    },
    "paddle": {
        "setup": "import paddle\npaddle.set_device('cpu')",
        "frameworks": ["paddle"],
        "split": "code-block",
        "convert": "all",
        "namespace": "empty",
        "flags": ["IGNORE_WHITESPACE"],
        "timeout": 15,
        "banned-api": {"paddle.fluid": "the fluid API was removed from Paddle"},
        "extend-select": ["skip-without-reason"],
        "known-requirements": ["CUSTOM_DEVICE", "DISTRIBUTED", "IPU", "NPU"],
    },
}
