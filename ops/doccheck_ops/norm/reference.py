"""Instance norm as its definition reads. Autograd supplies the derivatives."""

from torch import Tensor

from doccheck_ops.norm.layout import as_planes
from doccheck_ops.precision import widen


def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    planes = widen(as_planes(x, x))
    centred = planes - planes.mean(2, keepdim=True)
    centred = centred - centred.mean(2, keepdim=True)  # what rounding left of the mean
    variance = centred.square().sum(2, keepdim=True) / max(planes.shape[2], 1)
    y = centred * (variance + eps).rsqrt()
    if weight is not None:
        y = y * weight[:, None]
    if bias is not None:
        y = y + bias[:, None]
    return y.to(x.dtype).reshape(x.shape)
