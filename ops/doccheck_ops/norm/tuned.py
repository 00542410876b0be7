"""Instance norm with torch calls.

On a CPU, contiguous input goes through group norm with a group for each channel, and a channels-last sample
through the reductions of batch norm. Both compute ``x * scale + shift``, which cancels badly if the mean dwarfs
the spread. Such input, and whatever else they do not suit, is centred first.
"""

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.norm import contract
from doccheck_ops.norm.contract import Outputs
from doccheck_ops.norm.layout import as_planes, empty_in_layout, is_channels_last
from doccheck_ops.precision import wide_dtype, widen

# In standard deviations. Up to here, working on uncentred values costs at most four bits.
_LARGEST_MEAN = 16.0
# Batch norm adds its rows one after another in float32, which stays accurate for this many of them.
_ROWS = 1 << 14
# In elements. A smaller sample does not repay a call of its own.
_LEAST_SAMPLE = 1 << 15


def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Outputs:
    if x.numel() == 0:
        return _zeroed(contract.allocate_instance_norm(x))
    planes = as_planes(x, x)
    batch, channels, size = planes.shape
    wide = x.new_empty(0, dtype=wide_dtype(x))
    weight, bias = filled(weight, 1.0, channels, wide), filled(bias, 0.0, channels, wide)

    if _suits_group_norm(x):
        y, mean, rstd = torch.native_group_norm(planes, weight, bias, batch, channels, size, channels, eps)
        if _near_zero(mean, rstd):
            return _owned(y, x), mean.flatten(), rstd.flatten()
    y, planes = empty_in_layout(x, x), widen(planes)
    if _suits_batch_norm(x):
        mean, variance = _moments_by_sample(planes)
        rstd = (variance + eps).rsqrt()
        if _near_zero(mean, rstd):
            scale = rstd * weight[:, None]
            torch.addcmul(bias[:, None] - mean * scale, planes, scale, out=as_planes(y, x))
            return y, mean.flatten(), rstd.flatten()

    mean = planes.mean(2, keepdim=True)
    centred, rest = _centre(planes, mean)
    rstd = (centred.square().mean(2, keepdim=True) + eps).rsqrt()
    torch.addcmul(bias[:, None], centred, rstd * weight[:, None], out=as_planes(y, x))
    return y, (mean + rest).flatten(), rstd.flatten()


def instance_norm_grad(grad_y: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, rstd: Tensor) -> Outputs:
    if x.numel() == 0:
        return _zeroed(contract.allocate_instance_norm_grad(grad_y, x))
    planes = as_planes(x, x)
    batch, channels, size = planes.shape
    weight = filled(weight, 1.0, channels, mean)
    mean, rstd = mean.reshape(batch, channels, 1), rstd.reshape(batch, channels, 1)

    if _suits_group_norm(x) and _near_zero(mean, rstd):
        grad_x, grad_weight, grad_bias = torch.ops.aten.native_group_norm_backward(
            as_planes(grad_y, x), planes, mean, rstd, weight, batch, channels, size, channels, [True] * 3
        )
        return _owned(grad_x, x), grad_weight, grad_bias
    planes = widen(planes)
    grad_x = empty_in_layout(x, planes)
    if grad_y.stride() != grad_x.stride() or grad_y.dtype != grad_x.dtype:
        grad_y = grad_x.copy_(grad_y)  # converted where the result will be, which saves an allocation
    grads, out, scale = as_planes(grad_y, x), as_planes(grad_x, x), rstd * weight[:, None]
    if _suits_batch_norm(x) and _near_zero(mean, rstd):
        along, total = _gradient_sums_by_sample(grads, planes, mean, rstd)
        slope = -scale * rstd * along / size
        torch.addcmul(-scale * total / size - slope * mean, grads, scale, out=out).addcmul_(planes, slope)
    else:
        centred, _ = _centre(planes, mean)
        along, total = (grads * centred).sum(2, keepdim=True) * rstd, grads.sum(2, keepdim=True)
        torch.sub(grads, total / size, out=out).addcmul_(centred, -rstd * along / size).mul_(scale)
    return grad_x.to(x.dtype), along.sum((0, 2)), total.sum((0, 2))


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
    """Differentiate ``grad_x = weight * rstd * project(grad_y)`` and the two parameter gradients."""
    outputs = contract.allocate_instance_norm_double_grad(grad_grad_x, grad_grad_weight, grad_grad_bias, grad_y, x)
    if x.numel() == 0:
        return _zeroed(outputs)
    grad_grad_y, grad_x, _ = outputs
    rstd = rstd.reshape(*x.shape[:2], 1)
    normed = _centre(as_planes(x, x), mean.reshape_as(rstd))[0].mul_(rstd)
    scale = rstd * filled(weight, 1.0, x.shape[1], mean)[:, None]

    def project(values: Tensor) -> tuple[Tensor, Tensor]:
        """Remove what is constant and what lies along ``normed``. Also return how much lay along it."""
        values = widen(as_planes(values, x))
        along = (values * normed).mean(2, keepdim=True)
        return (values - values.mean(2, keepdim=True)).addcmul_(normed, -along), along

    outer, outer_along = project(grad_grad_x)
    inner, inner_along = project(grad_y)
    overlap = (as_planes(grad_grad_x, x) * inner).mean(2, keepdim=True)
    outer_weight, outer_bias = grad_grad_weight[:, None], grad_grad_bias[:, None]
    torch.addcmul(torch.addcmul(outer_bias, normed, outer_weight), outer, scale, out=as_planes(grad_grad_y, x))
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


def _owned(planes: Tensor, x: Tensor) -> Tensor:
    """Give fresh planes the shape of ``x``. Autograd would forbid an in-place ReLU on a view of them."""
    return planes.resize_(x.shape)


def _suits_group_norm(x: Tensor) -> bool:
    return x.is_cpu and not is_channels_last(x) and x.shape[2:].numel() > 1


def _suits_batch_norm(x: Tensor) -> bool:
    return x.is_cpu and is_channels_last(x) and x.numel() >= _LEAST_SAMPLE * x.shape[0]


def _near_zero(mean: Tensor, rstd: Tensor) -> bool:
    return (mean * rstd).abs_().max().item() <= _LARGEST_MEAN


def _by_block(results: list[tuple[Tensor, ...]], planes: Tensor) -> list[Tensor]:
    """Gather the per-channel results of each block of each sample into ``(N, C, blocks)`` tensors."""
    batch, channels, _ = planes.shape
    return [torch.stack(column).view(batch, -1, channels).mT for column in zip(*results, strict=True)]


def _moments_by_sample(planes: Tensor) -> tuple[Tensor, Tensor]:
    blocks = [block for sample in planes.mT for block in torch.split(sample, _ROWS)]
    means, variances = _by_block([torch.batch_norm_update_stats(block, None, None, 0.0) for block in blocks], planes)
    shares = planes.new_tensor([len(block) / planes.shape[2] for block in blocks[: means.shape[2]]])
    mean = (means * shares).sum(2, keepdim=True)
    return mean, ((variances + (means - mean).square()) * shares).sum(2, keepdim=True)


def _gradient_sums_by_sample(grads: Tensor, planes: Tensor, mean: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sums of ``grad * normed`` and of ``grad`` over each plane."""
    results = [
        torch.ops.aten.native_batch_norm_backward(
            grad, block, None, None, None, mean[n, :, 0], rstd[n, :, 0], True, 0.0, [False, True, True]
        )[1:]
        for n in range(len(planes))
        for grad, block in zip(grads[n].mT.split(_ROWS), planes[n].mT.split(_ROWS), strict=True)
    ]
    along, total = _by_block(results, planes)
    return along.sum(2, keepdim=True), total.sum(2, keepdim=True)
