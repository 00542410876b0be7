"""Clipping of gradients that are sharded or on several devices: measure each part, then scale."""

import math
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor

from doccheck_ops.clip.rules import scale_for
from doccheck_ops.clip.torch_calls import multiply
from doccheck_ops.registry import has_kernels_for, load

op = load("clip_by_global_norm_")


class Place(NamedTuple):
    """Where gradients lie. DTensors also have a mesh, and may be split along each of its axes."""

    device: torch.device
    mesh: Any = None
    is_split: tuple[bool, ...] = ()


def is_sharded(grad: Tensor) -> bool:
    # No DTensor can exist before its module is imported, and importing it takes a second.
    return type(grad) is getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)


def grouped(grads: list[Tensor]) -> dict[Place, list[Tensor]] | None:
    """Return this process's gradients by place, or ``None`` if the op cannot clip them."""
    groups: dict[Place, list[Tensor]] = {}
    for grad in grads:
        place = Place(grad.device)
        if is_sharded(grad):
            sharded: Any = grad
            # A partial gradient is still a sum over ranks, so its local norms say nothing of its
            # own.
            if any(placement.is_partial() for placement in sharded.placements):
                return None
            is_split = tuple(not placement.is_replicate() for placement in sharded.placements)
            place, grad = Place(grad.device, sharded.device_mesh, is_split), sharded.to_local()
        if type(grad) is not Tensor or not (grad.is_cpu or grad.is_cuda):
            return None
        groups.setdefault(place, []).append(grad)
    # All ranks have to make the same collective calls, even if some could not build the kernels.
    is_collective = any(place.mesh is not None for place in groups)
    return groups if is_collective or all(map(suits_op, groups.values())) else None


def suits_op(grads: list[Tensor]) -> bool:
    """Without kernels torch is the faster, but it cannot clip sparse gradients."""
    return has_kernels_for(grads[0]) or any(grad.layout is not torch.strided for grad in grads)


@torch.no_grad()
def clip(
    groups: dict[Place, list[Tensor]],
    max_norm: float,
    dtype: torch.dtype,
    torch_rule: bool,
    error_if_nonfinite: bool = False,
) -> Tensor:
    first = next(iter(groups))
    squares = [_sum_of_squares(place, part).to(first.device) for place, part in groups.items()]
    wide_norm = torch.stack(squares).sum().sqrt()
    norm = wide_norm.to(dtype)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"The total norm of order 2.0 of the gradients is non-finite ({norm.item()}), so they "
            "were not clipped. Pass error_if_nonfinite=False to scale them anyway."
        )
    scale = scale_for(wide_norm, max_norm, torch_rule).to(torch.promote_types(dtype, torch.float32))
    if not scale.is_cpu or torch.compiler.is_compiling() or scale.item() != 1:
        for place, part in groups.items():
            multiply(part, scale.to(place.device), torch_rule)
    return norm if first.mesh is None else _on_mesh(norm, first.mesh, [False] * len(first.is_split))


def _sum_of_squares(place: Place, part: list[Tensor]) -> Tensor:
    squares: Tensor = op(part, math.inf, None, False).double().square()
    if place.mesh is not None:
        squares = _on_mesh(squares, place.mesh, list(place.is_split)).full_tensor()
    return squares


def _on_mesh(value: Tensor, mesh: Any, is_summand: list[bool]) -> Any:
    from torch.distributed.tensor import DTensor, Partial, Replicate

    return DTensor.from_local(
        value, mesh, [Partial() if flag else Replicate() for flag in is_summand]
    )
