"""Clipping with torch calls: one norm over the list, one comparison, and no multiply unless it is needed."""

import math

import torch
from torch import Tensor

from doccheck_ops.clip.contract import norm_dtype
from doccheck_ops.clip.values import distinct, in_memory_order, stored_values, summed_values
from doccheck_ops.precision import wide_dtype, widen

# torch adds float32 squares one after another on a CPU, which stays accurate for this many of them.
_RUN = 1 << 14
# Under this norm, squares that matter may have underflowed in float32.
_LEAST_FLOAT32_NORM = 1e-15
_CPU = torch.device("cpu")
_FLOAT32_MAX = torch.finfo(torch.float32).max


def clip_by_global_norm_(tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None) -> Tensor:
    tensors = distinct(tensors)
    dtype = norm_dtype(tensors)
    if not tensors[0].is_cpu:
        return _clip_on_device(tensors, clip_norm, bool(auto_skip_clip), dtype)
    norm = _host_norm(tensors)
    if norm > _FLOAT32_MAX and dtype is torch.float32:
        norm = math.inf
    too_large = clip_norm < norm < math.inf
    if too_large or auto_skip_clip is False:
        # As a Python number, the scale would be rounded to the dtype of a half-precision tensor.
        scale = torch.scalar_tensor(clip_norm / norm if too_large else 1.0, dtype=dtype, device=_CPU)
        torch._foreach_mul_([stored_values(tensor) for tensor in tensors], scale)
    return torch.scalar_tensor(norm, dtype=dtype, device=_CPU)


def _host_norm(tensors: list[Tensor]) -> float:
    pieces = [
        tensor
        if tensor.dtype is torch.float32 and tensor.layout is torch.strided and tensor.numel() <= _RUN
        else _run_norms(summed_values(tensor))
        for tensor in tensors
    ]
    norm = math.hypot(*map(Tensor.item, torch._foreach_norm(pieces)))
    if _LEAST_FLOAT32_NORM < norm < math.inf:
        return norm
    return _float64_norm(tensors).item()


def _run_norms(values: Tensor) -> Tensor:
    """Return a short, wide vector with the same norm as ``values``."""
    if values.numel() <= _RUN:
        return widen(values)
    flat = values.view(-1) if values.is_contiguous() else in_memory_order(values).reshape(-1)
    dtype, rest = wide_dtype(flat), flat.numel() % _RUN
    norms: Tensor = torch.linalg.vector_norm((flat[rest:] if rest else flat).view(-1, _RUN), dim=1, dtype=dtype)
    if rest:
        norms = torch.cat([norms, torch.linalg.vector_norm(flat[:rest], keepdim=True, dtype=dtype)])
    return norms


def _float64_norm(tensors: list[Tensor]) -> Tensor:
    norms = [torch.linalg.vector_norm(summed_values(tensor), dtype=torch.float64) for tensor in tensors]
    return torch.stack(norms).square().sum().sqrt()


def _clip_on_device(tensors: list[Tensor], clip_norm: float, may_sync: bool, dtype: torch.dtype) -> Tensor:
    norm = _float64_norm(tensors).to(dtype)
    too_large = norm.isfinite() & (norm > clip_norm)
    if not may_sync or too_large.item():
        scale = torch.where(too_large, clip_norm / norm, 1.0)
        for values in map(stored_values, tensors):
            # A scale without dimensions would be rounded to the dtype of the values.
            values.mul_(scale.expand_as(values))
    return norm
