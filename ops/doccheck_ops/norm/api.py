"""The public face of instance norm."""

import torch
from torch import Tensor

from doccheck_ops import registry
from doccheck_ops.affine import AffineModule
from doccheck_ops.arguments import expect_tensor
from doccheck_ops.backend import eagerly
from doccheck_ops.norm.contract import check_positions

_op = registry.load("instance_norm")
torch.fx.wrap("instance_norm")
torch.fx.wrap("_checked_batch")


def instance_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Bring each channel of each sample to mean 0 and variance 1, then scale and shift it.

    There are no running statistics.

    Args:
        x: ``(N, C, ...)``, of rank 2 to 5. Axes after the channels must hold more than one
            position.
        weight: ``(C,)``, of any float dtype. ``None`` stands for ones.
        bias: ``(C,)``, of any float dtype. ``None`` stands for zeros.
        eps: Added to the biased variance.

    Returns:
        A tensor of the shape and dtype of ``x``, channels-last if ``x`` is.

    Raises:
        ValueError: If a shape or a device does not fit, or ``eps`` is negative.
        TypeError: If a tensor does not hold floats.

    Example:
        >>> import torch
        >>> from doccheck_ops import instance_norm
        >>> x = torch.tensor([[[1.0, 2.0, 3.0], [10.0, 10.0, 40.0]]])
        >>> instance_norm(x, bias=torch.tensor([1.0, 0.0]))
        tensor([[[-0.2247,  1.0000,  2.2247],
                 [-0.7071, -0.7071,  1.4142]]])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import instance_norm
        >>> x = torch.tensor([[[1.0, 2.0, 3.0], [10.0, 10.0, 40.0]]], device="cuda")
        >>> instance_norm(x, bias=torch.tensor([1.0, 0.0], device="cuda")).cpu()
        tensor([[[-0.2247,  1.0000,  2.2247],
                 [-0.7071, -0.7071,  1.4142]]])
    """
    return normalise(x, weight, bias, eps, contiguous=False)


def normalise(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, contiguous: bool
) -> Tensor:
    """Do what :func:`instance_norm` does. With ``contiguous``, write that layout for any input."""
    y: Tensor | None = eagerly("eager_instance_norm", x, weight, bias, eps, contiguous)
    return _op(x, weight, bias, eps, contiguous) if y is None else y


def _checked_batch(x: Tensor, channels: int) -> Tensor:
    expect_tensor("x", x)
    if x.dim() < 2 or x.shape[1] != channels:
        raise ValueError(
            f"x: expected a batch of shape (N, {channels}, ...), got {tuple(x.shape)}. "
            "For a single sample, pass x.unsqueeze(0)."
        )
    check_positions(x)
    return x


class InstanceNorm(AffineModule):
    """Applies :func:`instance_norm` with a learned weight and bias.

    It takes a batch, ``(N, num_features, ...)``, with more than one position in each channel.

    Args:
        num_features: The number of channels, ``C``.
        eps: Added to the biased variance.
        affine: Whether there are any parameters.
        bias: Whether they include a bias.
        device: Where the parameters live.
        dtype: The dtype of the parameters.

    Example:
        >>> import torch
        >>> from doccheck_ops import InstanceNorm
        >>> norm = InstanceNorm(2)
        >>> y = norm(torch.arange(8.0).view(1, 2, 2, 2))
        >>> y[..., 0, 0].sum().backward()
        >>> norm.weight.grad, norm.bias.grad
        (tensor([-1.3416, -1.3416]), tensor([1., 1.]))

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import InstanceNorm
        >>> norm = InstanceNorm(2).cuda()
        >>> x = torch.arange(8.0, device="cuda").view(1, 2, 2, 2)
        >>> y = norm(x.to(memory_format=torch.channels_last))
        >>> y.is_contiguous(memory_format=torch.channels_last)
        True
        >>> y[..., 0, 0].sum().backward()
        >>> norm.weight.grad.cpu(), norm.bias.grad.cpu()
        (tensor([-1.3416, -1.3416]), tensor([1., 1.]))
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = True,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_features, affine, affine and bias, device, dtype)
        self.num_features = num_features
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return instance_norm(_checked_batch(x, self.num_features), self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        affine, bias = self.weight is not None, self.bias is not None
        return f"{self.num_features}, eps={self.eps}, affine={affine}, bias={bias}"
