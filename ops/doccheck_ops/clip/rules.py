"""The two rules that turn a norm into a scale: ours, and that of torch's ``clip_grad_norm_``."""

import torch
from torch import Tensor

# What torch adds to the norm before it divides.
TORCH_EPSILON = 1e-6


def unit_for(tensors: list[Tensor]) -> Tensor | float:
    """Return what to divide the values by, so that their squares stay in the range of float64."""
    peaks = [t.abs().max() for t in tensors if t.dtype is torch.float64 and t.numel()]
    if not peaks:
        return 1.0
    peak = torch.stack(peaks).max()
    if any(tensor.dtype is not torch.float64 for tensor in tensors):
        peak = peak.clamp(min=1.0)  # A tiny unit would make the other tensors overflow.
    return torch.where(peak.isfinite() & (peak > 0), peak, 1.0)


def scale_for(
    norm: Tensor, clip_norm: float, torch_rule: bool, unit: Tensor | float = 1.0
) -> Tensor:
    """Return the float64 factor for gradients whose norm is ``norm * unit``.

    Only torch's rule lets a norm that is not finite spoil them.
    """
    norm = norm.double()
    if torch_rule:
        return (clip_norm / (norm * unit + TORCH_EPSILON)).clamp(max=1.0)
    limit = clip_norm / unit
    return torch.where(norm.isfinite() & (norm > limit), limit / norm, 1.0)
