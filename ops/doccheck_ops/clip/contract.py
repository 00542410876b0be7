"""What clipping accepts and returns."""

import torch
from torch import Tensor

from doccheck_ops.arguments import FLOAT_DTYPES, expect_float


def check_clip_norm(clip_norm: float) -> None:
    if not clip_norm > 0:
        raise ValueError(f"clip_norm: expected a number > 0, got {clip_norm}")


def check_clip_by_global_norm_(tensors: list[Tensor], clip_norm: float, *_: object) -> None:
    check_clip_norm(clip_norm)
    device = tensors[0].device
    for index, tensor in enumerate(tensors):
        if tensor.dtype not in FLOAT_DTYPES or tensor.device != device:
            expect_float(f"tensors[{index}]", tensor)
            raise ValueError(
                f"tensors[{index}]: expected a tensor on device {device}, "
                f"got one on {tensor.device}"
            )


def allocate_clip_by_global_norm_(
    tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None, torch_rule: bool
) -> Tensor:
    return torch.empty((), dtype=norm_dtype(tensors, torch_rule), device=tensors[0].device)


def norm_dtype(tensors: list[Tensor], torch_rule: bool = False) -> torch.dtype:
    """torch returns the dtype that the tensors promote to. We return at least float32."""
    dtype = tensors[0].dtype if torch_rule else torch.float32
    for tensor in tensors:
        if tensor.dtype is not dtype and dtype is not torch.float64:
            dtype = torch.float64 if tensor.dtype is torch.float64 else torch.float32
    return dtype
