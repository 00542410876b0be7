"""Instance norm with torch calls. Planes are centred first, so a large mean costs no precision."""

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.norm import contract
from doccheck_ops.norm.contract import Outputs
from doccheck_ops.norm.layout import as_planes, empty_in_layout
from doccheck_ops.precision import widen


def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, contiguous: bool
) -> Outputs:
    outputs = contract.allocate_instance_norm(x, weight, bias, eps, contiguous)
    if x.numel() == 0:
        return _zeroed(outputs)
    y, planes = outputs[0], widen(as_planes(x, x))
    mean = planes.mean(2, keepdim=True)
    centred, rest = _centre(planes, mean)
    rstd = (centred.square().mean(2, keepdim=True) + eps).rsqrt()
    weight, bias = filled(weight, 1.0, x.shape[1], mean), filled(bias, 0.0, x.shape[1], mean)
    torch.add(centred.mul_(rstd * weight[:, None]), bias[:, None], out=as_planes(y, y))
    return y, (mean + rest).flatten(), rstd.flatten()


def instance_norm_grad(
    grad_y: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, rstd: Tensor
) -> Outputs:
    if x.numel() == 0:
        return _zeroed(contract.allocate_instance_norm_grad(grad_y, x))
    grad_x, grads = empty_in_layout(x, x), widen(as_planes(grad_y, x))
    rstd, size = rstd.reshape(*x.shape[:2], 1), grads.shape[2]
    centred, _ = _centre(as_planes(x, x), mean.reshape_as(rstd))
    along, total = (grads * centred).sum(2, keepdim=True) * rstd, grads.sum(2, keepdim=True)
    projected = centred.mul_(-rstd * along / size).add_(grads).sub_(total / size)
    torch.mul(
        projected, rstd * filled(weight, 1.0, x.shape[1], mean)[:, None], out=as_planes(grad_x, x)
    )
    return grad_x, along.sum((0, 2)).to(mean.dtype), total.sum((0, 2)).to(mean.dtype)


def instance_norm_double_grad(
    grad_grad_x: Tensor,
    grad_grad_weight: Tensor,
    grad_grad_bias: Tensor,
    grad_y: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
) -> Outputs:
    """Differentiate ``grad_x = weight * rstd * project(grad_y)`` and the other two gradients."""
    outputs = contract.allocate_instance_norm_double_grad(
        grad_grad_x, grad_grad_weight, grad_grad_bias, grad_y, x
    )
    if x.numel() == 0:
        return _zeroed(outputs)
    grad_grad_y, grad_x, _ = outputs
    rstd = rstd.reshape(*x.shape[:2], 1)
    normed = _centre(as_planes(x, x), mean.reshape_as(rstd))[0].mul_(rstd)
    scale = rstd * filled(weight, 1.0, x.shape[1], mean)[:, None]

    def project(values: Tensor) -> tuple[Tensor, Tensor]:
        """Remove the mean and the part along ``normed``. Also return the size of that part."""
        values = widen(as_planes(values, x))
        along = (values * normed).mean(2, keepdim=True)
        return (values - values.mean(2, keepdim=True)).addcmul_(normed, -along), along

    outer, outer_along = project(grad_grad_x)
    inner, inner_along = project(grad_y)
    overlap = (as_planes(grad_grad_x, x) * inner).mean(2, keepdim=True)
    outer_weight, outer_bias = grad_grad_weight[:, None], grad_grad_bias[:, None]
    torch.addcmul(
        torch.addcmul(outer_bias, normed, outer_weight), outer, scale, out=as_planes(grad_grad_y, x)
    )
    inner.mul_(outer_weight - scale * outer_along).addcmul_(outer, -scale * inner_along)
    torch.mul(inner.addcmul_(normed, -scale * overlap), rstd, out=as_planes(grad_x, x))
    return grad_grad_y, grad_x, (rstd * overlap).sum((0, 2)) * normed.shape[2]


def _centre(planes: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    """Subtract the mean, and then what its rounding left over. Return the result and that rest."""
    centred = planes - mean
    rest = centred.mean(2, keepdim=True)
    return centred.sub_(rest), rest


def _zeroed(outputs: Outputs) -> Outputs:
    return outputs[0].zero_(), outputs[1].zero_(), outputs[2].zero_()
