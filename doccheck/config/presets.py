"""Presets: values that stand between the defaults and a project's own settings."""

# Where the parts of `paddle.fluid` went. Whatever has no public home is in `paddle.base`.
_FLUID_SUCCESSORS = {
    **{
        name: name
        for name in (
            "CPUPlace",
            "CUDAPinnedPlace",
            "CUDAPlace",
            "ParamAttr",
            "XPUPlace",
            "regularizer",
        )
    },
    **{name: name for name in ("get_flags", "is_compiled_with_cuda", "set_flags")},
    **{
        name: f"static.{name}"
        for name in (
            *(
                "BuildStrategy",
                "CompiledProgram",
                "Executor",
                "Program",
                "cpu_places",
                "cuda_places",
            ),
            *(
                "default_main_program",
                "default_startup_program",
                "device_guard",
                "global_scope",
                "name_scope",
            ),
            *("program_guard", "scope_guard"),
        )
    },
    **{f"optimizer.{name}": f"optimizer.{name}" for name in ("Adagrad", "Adam", "Momentum", "SGD")},
    "dygraph.base.to_variable": "to_tensor",
    "dygraph.no_grad": "no_grad",
    "dygraph.to_variable": "to_tensor",
    "framework.Program": "static.Program",
    "unique_name": "utils.unique_name",
}

# Under scipy_doctest these comments say that output varies, and a statement that plots need not
# show what it returns.
_VARYING = ("# may vary", "# random", "# Random", "#random", "#Random", "# reformatted")
_DRAWING = (
    *(
        ".axis(",
        ".bar(",
        ".hist",
        ".plot(",
        ".show",
        ".subplot(",
        ".text(",
        ".title",
        "ax.set(",
        "imshow",
        "plt.",
    ),
    *(".xlabel", ".ylabel", ".xlim(", ".ylim", "set_title", "set_xlim", "set_ylim"),
    *(f".set_{axis}label(" for axis in "xyz"),
    *(f".set({axis}{what}=" for axis in "xy" for what in ("lim", "label")),
)


def _on_doctest(*flags: str) -> dict[str, object]:
    """The settings for a runner that is built on doctest, and turns these flags on."""
    off = [
        f"-{flag}"
        for flag in ("ELLIPSIS", "FLOAT_CMP", "NORMALIZE_WHITESPACE")
        if flag not in flags
    ]
    return {
        "strict": True,
        "split": "docstring",
        "convert": "never",
        "flags": ["DOCTEST_CMP", *off, *flags],
    }


PRESETS: dict[str, dict[str, object]] = {
    "pytorch": {
        "setup": "import torch\nfrom torch import nn\nimport torch.nn.functional as F",
        "frameworks": ["torch"],
        "join-group": True,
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
        "banned-api": {
            "paddle.fluid": {
                "replacement": "paddle.base",
                "advice": "the fluid API was removed from Paddle",
            },
            **{
                f"paddle.fluid.{old}": {"replacement": f"paddle.{new}"}
                for old, new in _FLUID_SUCCESSORS.items()
            },
        },
        "extend-select": ["skip-without-reason"],
        "known-requirements": ["CUSTOM_DEVICE", "DISTRIBUTED", "IPU", "NPU"],
    },
    "keras": {
        "setup": "import numpy as np\nimport keras\nfrom keras import ops",
        "flags": ["ARRAY_CMP"],
    },
    "doctest": _on_doctest(),
    "doctestplus": {**_on_doctest("ELLIPSIS", "NORMALIZE_WHITESPACE", "FIX"), "atol": 1e-8},
    "scipy": {
        **_on_doctest("ELLIPSIS", "NORMALIZE_WHITESPACE", "IGNORE_EXCEPTION_DETAIL", "NUMPY_CMP"),
        "namespace": "empty",
        # Its runner imports each module too. Otherwise every example would pay for that itself.
        "preload": ["."],
        "rtol": 1e-2,
        "atol": 1e-8,
        "markers": dict.fromkeys((*_VARYING, *_DRAWING), "IGNORE_WANT"),
    },
    "sphinx": {
        **_on_doctest(
            "ELLIPSIS", "IGNORE_EXCEPTION_DETAIL", "DONT_ACCEPT_TRUE_FOR_1", "IGNORE_MAIN"
        ),
        "page-prompts": "doctest-blocks",
    },
    "pytest-examples": {
        "run-fences": True,
        "split": "code-block",
        "convert": "never",
        "namespace": "empty",
        "flags": ["-ELLIPSIS", "-FLOAT_CMP", "-NORMALIZE_REPR", "-NORMALIZE_WHITESPACE"],
    },
    "transformers": {
        **_on_doctest("ELLIPSIS", "NORMALIZE_WHITESPACE", "NUMBER"),
        "markers": {"load_dataset(": "IGNORE_WANT"},
        # Decorators such as `auto_docstring` write most of the examples on import.
        "import-docs": True,
    },
}
