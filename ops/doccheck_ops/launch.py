"""The one place where a Triton kernel starts, and the integer arithmetic of its grid."""

from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor


def launch(kernel: Any, programs: int, *args: Any, **options: Any) -> None:
    """Run a kernel on the device of its first argument.

    The grid is flat because only its first axis may exceed 65,535 programs.
    """
    device = args[0].device
    if not isinstance(kernel, triton.JITFunction):
        # The interpreter computes with NumPy, which would warn of every inf and NaN in a masked lane.
        with np.errstate(all="ignore"):
            kernel[(programs,)](*args, **options)
    elif device.type == "cuda":
        with torch.cuda.device(device):
            kernel[(programs,)](*args, **options)
    else:
        raise RuntimeError(
            f"the Triton back end needs CUDA tensors, got tensors on {device}; "
            "to run the kernels on a CPU, set TRITON_INTERPRET=1 before Triton is imported"
        )


def packed(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def block_size(size: int, least: int, most: int) -> int:
    """Return the power of two that covers ``size``, kept between two others."""
    return max(least, min(most, 1 << max(size - 1, 0).bit_length()))
