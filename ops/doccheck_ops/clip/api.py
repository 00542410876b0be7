"""The public face of clipping."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import Parameter

from doccheck_ops import registry
from doccheck_ops.backend import eagerly
from doccheck_ops.clip.contract import check_clip_norm

op = registry.load("clip_by_global_norm_")


def clip_by_global_norm_(
    tensors: Tensor | Iterable[Tensor], clip_norm: float, *, auto_skip_clip: bool | None = None
) -> Tensor:
    """Scale tensors in place by ``clip_norm / max(norm, clip_norm)``, where ``norm`` is their joint L2 norm.

    If the norm is not finite, the tensors are left as they are. A tensor that is listed twice counts once.
    It takes the gradients themselves, and warns if it is given parameters: :func:`clip_grad_norm_` takes those.

    Args:
        tensors: Dense or sparse tensors on one device. Their float dtypes may differ.
        clip_norm: The largest norm to let through.
        auto_skip_clip: Whether the host reads the norm, to skip the multiply when nothing needs clipping.
            ``None`` does so on a CPU, and never waits for a GPU. The result is the same either way.

    Returns:
        The norm before clipping, in float32, or in float64 if any tensor is.

    Raises:
        ValueError: If ``clip_norm`` is not positive, or the devices differ.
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
        >>> grads = [torch.tensor([3.0, 4.0], device="cuda"), torch.tensor([12.0], device="cuda").half()]
        >>> clip_by_global_norm_(grads, 6.5).item()
        13.0
        >>> [grad.tolist() for grad in grads]
        [[1.5, 2.0], [6.0]]

    Example:
        In data-parallel training, clip after the all-reduce, so that every rank scales by the same norm.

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
    listed = as_list(tensors)
    for tensor in listed:
        if type(tensor) is Parameter or (tensor.requires_grad and _is_trained(tensor)):
            warnings.warn(
                "clip_by_global_norm_ was given parameters, and scales the weights themselves. "
                "To clip their gradients, call doccheck_ops.clip_grad_norm_.",
                stacklevel=2,
            )
            break
    if not listed:
        check_clip_norm(clip_norm)
        return torch.zeros((), dtype=torch.float32)
    norm: Tensor | None = eagerly("eager_clip", listed, clip_norm, False, auto_skip_clip is False)
    return op(listed, clip_norm, auto_skip_clip, False) if norm is None else norm


def _is_trained(tensor: Tensor) -> bool:
    return isinstance(tensor, Parameter) or (tensor.is_leaf and tensor.grad is not None)


def as_list(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def warn_if_gradients(caller: str, parameters: list[Tensor]) -> None:
    """Warn if none of these tensors, which have no gradients, could ever get one."""
    if parameters and not any(
        isinstance(tensor, Parameter) or tensor.requires_grad for tensor in parameters
    ):
        warnings.warn(
            f"{caller} takes parameters, but was given tensors that have no gradient, so nothing is clipped. "
            "If these are the gradients, call doccheck_ops.clip_by_global_norm_.",
            stacklevel=3,
        )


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
        listed = as_list(parameters)
        grads = [p.grad for p in listed if p.grad is not None and getattr(p, "need_clip", True)]
        if not grads and all(p.grad is None for p in listed):
            warn_if_gradients(type(self).__name__, listed)
        return clip_by_global_norm_(grads, self.clip_norm, auto_skip_clip=self.auto_skip_clip)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(clip_norm={self.clip_norm}, auto_skip_clip={self.auto_skip_clip})"
