"""Clipping as its definition reads."""

import torch
from torch import Tensor

from doccheck_ops.clip.contract import norm_dtype
from doccheck_ops.clip.rules import scale_for, unit_for
from doccheck_ops.clip.values import distinct, scale_once, summed_values


@torch.no_grad()
def clip_by_global_norm_(
    tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None, torch_rule: bool
) -> Tensor:
    tensors = distinct(tensors)
    summed = [summed_values(tensor) for tensor in tensors]
    unit = unit_for(summed)
    norm = torch.stack([(values.double() / unit).square().sum() for values in summed]).sum().sqrt()
    scale_once(tensors, scale_for(norm, clip_norm, torch_rule, unit))
    return (norm * unit).to(norm_dtype(tensors, torch_rule))
