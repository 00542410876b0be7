"""How a Triton kernel is declared and started, and the integer arithmetic of its grid."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor


def streams(*pointers: str) -> Callable[[Callable[..., None]], Any]:
    """Make a function a kernel that is specialised only on the alignment of these pointers.

    By default Triton builds another binary whenever a size becomes 1 or a multiple of 16, and with
    sizes that vary from batch to batch that goes on for hundreds of steps.
    """

    def compiled(function: Callable[..., None]) -> Any:
        parameters = inspect.signature(function).parameters.values()
        others = [
            p.name
            for p in parameters
            if p.name not in pointers and p.annotation is inspect.Parameter.empty
        ]
        return triton.jit(function, do_not_specialize=others)

    return compiled


def launch(kernel: Any, programs: int, *args: Any, **options: Any) -> None:
    """Run a kernel on the device of its first argument.

    The grid is flat because only its first axis may exceed 65,535 programs.
    """
    device = args[0].device
    if not isinstance(kernel, triton.JITFunction):
        # The interpreter computes with NumPy, which would warn of every inf and NaN in a masked
        # lane.
        with np.errstate(all="ignore"):
            kernel[(programs,)](*args, **options)
    elif device.type != "cuda":
        raise RuntimeError(
            f"the Triton back end needs CUDA tensors, got tensors on {device}; "
            "to run the kernels on a CPU, set TRITON_INTERPRET=1 before Triton is imported"
        )
    elif device.index == torch.cuda.current_device():
        kernel[(programs,)](*args, **options)
    else:
        with torch.cuda.device(device):
            kernel[(programs,)](*args, **options)


def packed(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def block_size(size: int, *choices: int) -> int:
    """Return the first choice that covers ``size``, or else the last. Each costs a binary."""
    for choice in choices:
        if size <= choice:
            return choice
    return choices[-1]
