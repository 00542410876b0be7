"""Clipping with torch calls. It compares once, and skips a multiply that the host knows is idle."""

import torch
from torch import Tensor

from doccheck_ops.clip.contract import norm_dtype
from doccheck_ops.clip.rules import scale_for, unit_for
from doccheck_ops.clip.values import (
    distinct,
    may_share_memory,
    scale_once,
    stored_values,
    summed_values,
    unexpanded,
)


def clip_by_global_norm_(
    tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None, torch_rule: bool
) -> Tensor:
    tensors = distinct(tensors)
    summed = [summed_values(tensor) for tensor in tensors]
    unit = unit_for(summed)
    if isinstance(unit, Tensor):
        summed = [values.double() / unit for values in summed]
    norms = torch._foreach_norm(summed, dtype=torch.float64)
    norm: Tensor = torch.linalg.vector_norm(torch.stack(norms))
    scale = scale_for(norm, clip_norm, torch_rule, unit).to(norm_dtype(tensors))
    may_skip = norm.is_cpu if auto_skip_clip is None else auto_skip_clip
    if not (may_skip and scale.item() == 1):
        multiply(tensors, scale, torch_rule)
    return (norm * unit).to(norm_dtype(tensors, torch_rule))


def multiply(tensors: list[Tensor], scale: Tensor, torch_rule: bool) -> None:
    """Under torch's rule, memory that two tensors share is scaled twice, as torch scales it."""
    if not torch_rule and (torch.compiler.is_compiling() or may_share_memory(tensors)):
        scale_once(tensors, scale)
        return
    for tensor in tensors:
        values = unexpanded(stored_values(tensor))
        # On a GPU, a scale without dimensions would be rounded to the dtype of half-precision
        # values.
        values.mul_(scale.expand_as(values) if values.is_cuda else scale)
