"""Instance norm as its definition reads. Autograd supplies the derivatives."""

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.derivatives import normalised, pulled_back
from doccheck_ops.norm.layout import as_planes
from doccheck_ops.precision import widen


def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, contiguous: bool
) -> Tensor:
    planes = widen(as_planes(x, x))
    centred = planes - planes.mean(2, keepdim=True)
    centred = centred - centred.mean(2, keepdim=True)  # what rounding left of the mean
    variance = centred.square().sum(2, keepdim=True) / max(planes.shape[2], 1)
    y = centred * (variance + eps).rsqrt()
    if weight is not None:
        y = y * weight[:, None]
    if bias is not None:
        y = y + bias[:, None]
    y = y.to(x.dtype).reshape(x.shape)
    return y.contiguous() if contiguous else y


def instance_norm_double_grad(
    grad_grad_x: Tensor,
    grad_grad_weight: Tensor,
    grad_grad_bias: Tensor,
    grad_y: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
) -> tuple[Tensor, ...]:
    def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = normalised(widen(as_planes(x, x)), rstd) * weight[:, None] + bias[:, None]
        return y.reshape(x.shape)

    def backward(grad_y: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        return pulled_back(forward, [x, weight, torch.zeros_like(weight)], [grad_y])

    inputs = grad_y, x, filled(weight, 1.0, x.shape[1], mean)
    return pulled_back(backward, inputs, [grad_grad_x, grad_grad_weight, grad_grad_bias])
