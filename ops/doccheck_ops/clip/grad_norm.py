"""A stand-in for ``torch.nn.utils.clip_grad_norm_``."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor

from doccheck_ops.arguments import FLOAT_DTYPES
from doccheck_ops.backend import eagerly
from doccheck_ops.clip import parts
from doccheck_ops.clip.api import are_gradients, as_list
from doccheck_ops.clip.contract import norm_dtype
from doccheck_ops.clip.values import has_repeats


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale gradients by ``min(1, max_norm / (norm + 1e-6))``, as torch's function does.

    The gradients may be dense, sparse or DTensors, on any number of devices. torch itself serves
    what the op does not cover, such as another norm than L2 or complex gradients.

    Args:
        parameters: The tensors whose gradients are clipped. Those without one are passed over.
        max_norm: The largest norm to let through.
        norm_type: The order of the norm, which may be ``"inf"``.
        error_if_nonfinite: Whether a norm that is not finite raises, before anything is scaled.
        foreach: Passed on where torch serves the call.

    Returns:
        The norm before clipping, in the dtype of the gradients. DTensors give a replicated DTensor.

    Raises:
        RuntimeError: If the norm is not finite and ``error_if_nonfinite`` is set.

    Example:
        >>> import torch
        >>> from doccheck_ops import clip_grad_norm_
        >>> layer = torch.nn.Linear(2, 1, bias=False)
        >>> layer(torch.tensor([3.0, 4.0])).backward()
        >>> clip_grad_norm_(layer.parameters(), 2.5), layer.weight.grad
        (tensor(5.), tensor([[1.5000, 2.0000]]))

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import clip_grad_norm_
        >>> layer = torch.nn.Linear(2, 1, bias=False).cuda()
        >>> layer(torch.tensor([3.0, 4.0], device="cuda")).backward()
        >>> clip_grad_norm_(layer.parameters(), 2.5).cpu(), layer.weight.grad.cpu()
        (tensor(5.), tensor([[1.5000, 2.0000]]))
    """
    listed = as_list("parameters", parameters)
    grads = [parameter.grad for parameter in listed if parameter.grad is not None]
    max_norm = float(max_norm)
    if grads and float(norm_type) == 2 and max_norm > 0:
        norm: Tensor | None = (
            None if error_if_nonfinite else eagerly("eager_clip", grads, max_norm, True, False)
        )
        if norm is None:
            norm = _clip(grads, max_norm, error_if_nonfinite)
        if norm is not None:
            return norm
    if are_gradients(listed):
        warnings.warn(
            "clip_grad_norm_ takes parameters, but was given tensors that have no gradient, so "
            "nothing is clipped. If these are the gradients, call clip_by_global_norm_.",
            stacklevel=2,
        )
    # An empty generator is handed on as it is, so that torch warns of it.
    return torch.nn.utils.clip_grad_norm_(
        listed or parameters, max_norm, float(norm_type), error_if_nonfinite, foreach
    )


def _clip(grads: list[Tensor], max_norm: float, error_if_nonfinite: bool) -> Tensor | None:
    """Return ``None`` if torch should clip these gradients."""
    # torch counts and scales a repeated gradient twice, which the op never does.
    if not {grad.dtype for grad in grads}.issubset(FLOAT_DTYPES) or has_repeats(grads):
        return None
    device = grads[0].device
    if not error_if_nonfinite and all(
        type(grad) is Tensor and grad.device == device for grad in grads
    ):
        return parts.op(grads, max_norm, None, True) if parts.suits_op(grads) else None
    if groups := parts.grouped(grads):
        dtype = norm_dtype(grads, torch_rule=True)
        return parts.clip(groups, max_norm, dtype, True, error_if_nonfinite)
    return None
