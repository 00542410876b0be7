"""Clipping by the native kernel, which takes strided tensors only."""

from torch import Tensor

from doccheck_ops.clip import torch_calls
from doccheck_ops.clip.values import distinct, may_share_memory, stored_values, summed_values
from doccheck_ops.native import extension


def clip_by_global_norm_(
    tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None, torch_rule: bool
) -> Tensor:
    tensors = distinct(tensors)
    if may_share_memory(tensors):
        return torch_calls.clip_by_global_norm_(tensors, clip_norm, auto_skip_clip, torch_rule)
    values = (
        [summed_values(tensor) for tensor in tensors],
        [stored_values(tensor) for tensor in tensors],
    )
    norm: Tensor = extension.module().clip_by_global_norm_(
        tensors, *values, clip_norm, torch_rule, auto_skip_clip is False
    )
    return norm
