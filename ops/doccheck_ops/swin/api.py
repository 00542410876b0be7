"""The public face of the fused Swin op."""

import torch
from torch import Tensor

from doccheck_ops import registry
from doccheck_ops.affine import AffineModule
from doccheck_ops.backend import eagerly
from doccheck_ops.swin.contract import check_geometry

_op = registry.load("preln_layernorm_shift_partition")
torch.fx.wrap("preln_layernorm_shift_partition")


def preln_layernorm_shift_partition(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    resolution: tuple[int, int],
    window_size: int,
    shift_size: int = 0,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """Add a residual, apply LayerNorm, shift and cut into windows: the start of a Swin block.

    Args:
        x: ``(B, H * W, C)``.
        residual: Of the same shape. If its float dtype differs, the two promote as in ``x +
            residual``. With ``None``, the sum is a copy of ``x``.
        weight: LayerNorm's weight, ``(C,)``, or ``None``.
        bias: LayerNorm's bias, ``(C,)``, or ``None``.
        resolution: ``(H, W)``.
        window_size: The side of a window. It must divide both ``H`` and ``W``.
        shift_size: How far the image rolls up and to the left. It must be less than
            ``window_size``.
        eps: Added to the biased variance.

    Returns:
        ``x + residual``, and its normalised windows, ``(B * H * W / window_size**2, window_size**2,
        C)``.

    Raises:
        ValueError: If a shape, a device, the window or the shift does not fit.
        TypeError: If a tensor does not hold floats.

    Example:
        >>> import torch
        >>> from doccheck_ops import preln_layernorm_shift_partition
        >>> x = torch.zeros(1, 8, 2)
        >>> x[0, 0, 0] = 1.0  # the top left token, which the shift wraps to the bottom right
        >>> summed, windows = preln_layernorm_shift_partition(
        ...     x, x, None, None, resolution=(2, 4), window_size=2, shift_size=1
        ... )
        >>> summed[0, 0].tolist(), windows[..., 0].round().tolist()
        ([2.0, 0.0], [[0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0]])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import preln_layernorm_shift_partition
        >>> x = torch.zeros(1, 8, 2, device="cuda")
        >>> x[0, 0, 0] = 1.0
        >>> summed, windows = preln_layernorm_shift_partition(
        ...     x, x, None, None, resolution=(2, 4), window_size=2, shift_size=1
        ... )
        >>> summed[0, 0].tolist(), windows[..., 0].round().tolist()
        ([2.0, 0.0], [[0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0]])
    """
    arguments = x, residual, weight, bias, resolution, window_size, shift_size, eps
    summed, windows = eagerly("eager_swin", *arguments) or _op(*arguments)
    return summed, windows


class PreLNLayerNormShiftPartition(AffineModule):
    """Applies :func:`preln_layernorm_shift_partition`, with the state dict of a LayerNorm.

    Args:
        channels: The length of a token, ``C``.
        resolution: ``(H, W)``.
        window_size: The side of a window.
        shift_size: How far the image rolls up and to the left.
        eps: Added to the biased variance.
        bias: Whether LayerNorm has a bias.
        device: Where the parameters live.
        dtype: The dtype of the parameters.

    Example:
        >>> import torch
        >>> from doccheck_ops import PreLNLayerNormShiftPartition
        >>> start = PreLNLayerNormShiftPartition(3, resolution=(4, 6), window_size=2, shift_size=1)
        >>> summed, windows = start(torch.arange(72.0).view(1, 24, 3), torch.ones(1, 24, 3))
        >>> windows.shape
        torch.Size([6, 4, 3])
        >>> windows.square().mean().backward()
        >>> start.weight.grad.round(decimals=3)
        tensor([1., 0., 1.])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import PreLNLayerNormShiftPartition
        >>> start = PreLNLayerNormShiftPartition(3, resolution=(4, 6), window_size=2, shift_size=1)
        >>> x = torch.arange(72.0, device="cuda").view(1, 24, 3)
        >>> summed, windows = start.cuda()(x, torch.ones_like(x))
        >>> windows.shape
        torch.Size([6, 4, 3])
        >>> windows.square().mean().backward()
        >>> start.weight.grad.round(decimals=3).cpu()
        tensor([1., 0., 1.])
    """

    def __init__(
        self,
        channels: int,
        *,
        resolution: tuple[int, int],
        window_size: int,
        shift_size: int = 0,
        eps: float = 1e-5,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_geometry(resolution, window_size, shift_size)
        super().__init__(channels, True, bias, device, dtype)
        self.channels = channels
        self.resolution = resolution
        self.window_size = window_size
        self.shift_size = shift_size
        self.eps = eps

    def forward(self, x: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        return preln_layernorm_shift_partition(
            x,
            residual,
            self.weight,
            self.bias,
            resolution=self.resolution,
            window_size=self.window_size,
            shift_size=self.shift_size,
            eps=self.eps,
        )

    def extra_repr(self) -> str:
        return (
            f"{self.channels}, resolution={self.resolution}, window_size={self.window_size}, "
            f"shift_size={self.shift_size}, eps={self.eps}"
        )
