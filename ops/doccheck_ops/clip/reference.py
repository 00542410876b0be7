"""Clipping as its definition reads."""

import torch
from torch import Tensor

from doccheck_ops.clip.contract import norm_dtype
from doccheck_ops.clip.values import distinct, stored_values, summed_values


@torch.no_grad()
def clip_by_global_norm_(tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None) -> Tensor:
    tensors = distinct(tensors)
    squares = [summed_values(tensor).double().square().sum() for tensor in tensors]
    norm = torch.stack(squares).sum().sqrt().to(norm_dtype(tensors))
    scale = torch.where(norm.isfinite() & (norm > clip_norm), clip_norm / norm.double(), 1.0)
    for tensor in tensors:
        values = stored_values(tensor)
        values.copy_(values.double() * scale)
    return norm
