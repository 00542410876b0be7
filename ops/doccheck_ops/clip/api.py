"""The public face of clipping."""

import warnings
from collections.abc import Iterable, Iterator
from typing import cast

import torch
from torch import Tensor
from torch.nn import Parameter

from doccheck_ops.arguments import expect_tensor
from doccheck_ops.backend import eagerly
from doccheck_ops.clip import parts
from doccheck_ops.clip.contract import check_clip_norm, norm_dtype
from doccheck_ops.clip.values import distinct, has_repeats


def clip_by_global_norm_(
    tensors: Tensor | Iterable[Tensor], clip_norm: float, *, auto_skip_clip: bool | None = None
) -> Tensor:
    """Scale gradients in place by ``clip_norm / max(norm, clip_norm)``, with their joint L2 norm.

    If a value is not finite, the tensors are left as they are. A tensor that is listed twice
    counts once. Distinct tensors each count, and memory that they share is scaled once.

    Args:
        tensors: Dense or sparse tensors on one device, or DTensors. Their float dtypes may differ.
        clip_norm: The largest norm to let through.
        auto_skip_clip: Whether the host reads the norm, to skip the multiply when nothing needs
            clipping. ``None`` does so on a CPU, and never waits for a GPU. The result is the same
            either way.

    Returns:
        The norm before clipping, in float32, or in float64 if any tensor is.

    Raises:
        ValueError: If ``clip_norm`` is not positive, the devices differ, or a tensor is a
            parameter or requires a gradient. :func:`clip_grad_norm_` takes parameters.
        TypeError: If a tensor does not hold floats.

    Example:
        >>> import torch
        >>> from doccheck_ops import clip_by_global_norm_
        >>> grads = [torch.tensor([3.0, 4.0]), torch.tensor([12.0])]
        >>> clip_by_global_norm_(grads, 6.5).item()
        13.0
        >>> [grad.tolist() for grad in grads]
        [[1.5, 2.0], [6.0]]

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import clip_by_global_norm_
        >>> grads = [torch.tensor([3.0, 4.0]).cuda(), torch.tensor([12.0]).cuda().half()]
        >>> clip_by_global_norm_(grads, 6.5).item()
        13.0
        >>> [grad.tolist() for grad in grads]
        [[1.5, 2.0], [6.0]]

    Example:
        In data-parallel training, clip after the all-reduce, so that every rank scales by the same
        norm.

        >>> # doctest: +RANKS(2), +REQUIRES(env:DISTRIBUTED)
        >>> import torch
        >>> import torch.distributed as dist
        >>> from doccheck_ops import clip_by_global_norm_
        >>> dist.init_process_group("gloo")
        >>> grad = torch.tensor([[3.0, 0.0], [0.0, 4.0]][dist.get_rank()])
        >>> grad.norm().item()
        3.0 # Rank 0
        4.0 # Rank 1
        >>> dist.all_reduce(grad)
        >>> clip_by_global_norm_(grad, 2.5).item()
        5.0
        >>> grad.tolist()
        [1.5, 2.0]
        >>> dist.destroy_process_group()
    """
    listed = as_list("tensors", tensors)
    for index, tensor in enumerate(listed):
        if tensor.requires_grad or type(tensor) is Parameter:
            raise ValueError(f"tensors[{index}]: {_refusal_of(tensor)}")
    if not listed:
        _warn_if_spent("tensors", tensors)
        check_clip_norm(clip_norm)
        return torch.zeros((), dtype=torch.float32)
    norm: Tensor | None = eagerly("eager_clip", listed, clip_norm, False, auto_skip_clip is False)
    if norm is not None:
        return norm
    if any(type(tensor) is not Tensor and parts.is_sharded(tensor) for tensor in listed):
        return _clip_sharded(distinct(listed), clip_norm)
    return cast(Tensor, parts.op(listed, clip_norm, auto_skip_clip, False))


def _refusal_of(tensor: Tensor) -> str:
    if tensor.grad_fn is None:
        return (
            "expected a gradient, got a trainable tensor, whose own values would be scaled. "
            "To clip the gradients of parameters, call clip_grad_norm_."
        )
    return (
        "expected a gradient that autograd does not record, since it would not see the clip. "
        "Under create_graph=True, scale out of place: grad * (clip_norm / norm).clamp(max=1)."
    )


def _clip_sharded(tensors: list[Tensor], clip_norm: float) -> Tensor:
    check_clip_norm(clip_norm)
    groups = parts.grouped(tensors)
    if groups is None:
        raise ValueError(
            "tensors: expected sharded or replicated DTensors on a CPU or a GPU. "
            "Reduce a partial gradient before it is clipped."
        )
    return parts.clip(groups, clip_norm, norm_dtype(tensors), torch_rule=False)


def as_list(name: str, tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    for index, tensor in enumerate(listed):
        if not isinstance(tensor, Tensor):
            expect_tensor(f"{name}[{index}]", tensor)
    return listed


def _warn_if_spent(name: str, empty: object) -> None:
    if isinstance(empty, Iterator):
        warnings.warn(
            f"{name} is an empty generator, so nothing is clipped. It may have been used up.",
            stacklevel=3,
        )


def are_gradients(parameters: list[Tensor]) -> bool:
    """Whether there are tensors, but none has a gradient or could ever get one."""
    for tensor in parameters:
        if tensor.requires_grad or isinstance(tensor, Parameter) or tensor.grad is not None:
            return False
    return bool(parameters)


class ClipGradByGlobalNorm:
    """Clips the gradients of parameters with :func:`clip_by_global_norm_`, and returns their norm.

    A parameter that has no gradient, or has ``need_clip = False``, is neither counted nor scaled.

    Args:
        clip_norm: The largest norm to let through.
        auto_skip_clip: As for :func:`clip_by_global_norm_`.

    Example:
        >>> import torch
        >>> from doccheck_ops import ClipGradByGlobalNorm
        >>> layer = torch.nn.Linear(2, 1)
        >>> layer.bias.need_clip = False
        >>> layer(torch.tensor([3.0, 4.0])).backward()
        >>> ClipGradByGlobalNorm(2.5)(layer.parameters()).item()
        5.0
        >>> layer.weight.grad.tolist(), layer.bias.grad.tolist()
        ([[1.5, 2.0]], [1.0])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import ClipGradByGlobalNorm
        >>> layer = torch.nn.Linear(2, 1, bias=False).cuda()
        >>> layer(torch.tensor([3.0, 4.0], device="cuda")).backward()
        >>> ClipGradByGlobalNorm(2.5)(layer.parameters()).item()
        5.0
        >>> layer.weight.grad.tolist()
        [[1.5, 2.0]]
    """

    def __init__(self, clip_norm: float, *, auto_skip_clip: bool | None = None) -> None:
        check_clip_norm(clip_norm)
        self.clip_norm = clip_norm
        self.auto_skip_clip = auto_skip_clip

    def __call__(self, parameters: Tensor | Iterable[Tensor]) -> Tensor:
        listed = as_list("parameters", parameters)
        if not listed:
            _warn_if_spent("parameters", parameters)
        if are_gradients(listed):
            raise ValueError(
                "parameters: expected parameters, got tensors that cannot have a gradient. "
                "If these are the gradients, call clip_by_global_norm_."
            )
        clipped = [p for p in distinct(listed) if getattr(p, "need_clip", True)]
        grads = [p.grad for p in clipped if p.grad is not None]
        if has_repeats(grads):
            # One tensor can be the gradient of two parameters, and then counts for both.
            grads = [grad.view_as(grad) for grad in grads]
        return clip_by_global_norm_(grads, self.clip_norm, auto_skip_clip=self.auto_skip_clip)

    def __repr__(self) -> str:
        options = f"clip_norm={self.clip_norm}, auto_skip_clip={self.auto_skip_clip}"
        return f"{type(self).__name__}({options})"
