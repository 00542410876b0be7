"""What ``benchmarks/ops.py`` times: each op beside the usual torch call, on the same inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import swin_model
import torch
from torch import Tensor
from torch.nn import functional as F

import doccheck_ops

Function = Callable[..., Tensor | tuple[Tensor, ...]]


@dataclass(frozen=True)
class Case:
    """``inputs`` that require a gradient make it a forward and backward case."""

    usual: Function
    ours: Function
    inputs: Sequence[Tensor]
    # The bytes that any implementation has to read and write, if the op is bound by memory.
    least_traffic: int | None
    gradient_layout: torch.memory_format = torch.contiguous_format


def _leaf(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def clip(shapes: Sequence[tuple[int, ...]], clipping: bool, dtype: torch.dtype) -> Case:
    parameters = [torch.nn.Parameter(torch.empty(shape, dtype=dtype)) for shape in shapes]
    grads = [torch.randn_like(parameter) for parameter in parameters]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad
    size = sum(grad.nbytes for grad in grads)
    if not clipping:
        usual = partial(torch.nn.utils.clip_grad_norm_, parameters, 1e9)
        return Case(usual, partial(doccheck_ops.clip_by_global_norm_, grads, 1e9), [], size)

    def after_growth(function: Callable[[], Tensor]) -> Tensor:
        grads[0].fill_(1.0)  # or the call before would have left nothing to clip
        return function()

    usual = partial(torch.nn.utils.clip_grad_norm_, parameters, 0.999 * grads[0].numel() ** 0.5)
    ours = partial(doccheck_ops.clip_by_global_norm_, grads, usual.args[1])
    return Case(partial(after_growth, usual), partial(after_growth, ours), [], 3 * size)


def instance_norm(layout: torch.memory_format, gradient_layout: torch.memory_format, dtype: torch.dtype) -> Case:
    x = torch.randn(16, 64, 128, 128).to(dtype, memory_format=layout).requires_grad_()

    def usual(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.instance_norm(x, weight=weight, bias=bias)

    return Case(
        usual, doccheck_ops.instance_norm, [x, _leaf(dtype, 64), _leaf(dtype, 64)], 5 * x.nbytes, gradient_layout
    )


def swin(dtype: torch.dtype) -> Case:
    def usual(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        summed = x + residual
        image = F.layer_norm(summed, [96], weight, bias).view(-1, 56, 56, 96)
        return summed, swin_model.partition(image.roll((-3, -3), (1, 2)), 7)

    ours = partial(doccheck_ops.preln_layernorm_shift_partition, resolution=(56, 56), window_size=7, shift_size=3)
    inputs = [_leaf(dtype, *shape) for shape in ((32, 56 * 56, 96), (32, 56 * 56, 96), (96,), (96,))]
    return Case(usual, ours, inputs, 8 * inputs[0].nbytes)


def ctc(vocabulary: int, dtype: torch.dtype) -> Case:
    logits = _leaf(dtype, 400, 32, vocabulary)
    labels = torch.randint(1, vocabulary, (32, 80)), [400] * 32, [80] * 32

    def usual(logits: Tensor) -> Tensor:
        return F.ctc_loss(logits.log_softmax(2, dtype=torch.float32), *labels)

    return Case(usual, lambda logits: doccheck_ops.ctc_loss(logits, *labels), [logits], 3 * logits.nbytes)


def swin_stage(training: bool, dtype: torch.dtype) -> Case:
    model = swin_model.Stage().to(dtype).requires_grad_(training)
    x = torch.randn(8, 56 * 56, 96, dtype=dtype, requires_grad=training)
    fused = doccheck_ops.fuse_layernorm_shift_partition(model, x)
    # The parameters are listed so that their gradients are computed too.
    return Case(lambda x, *_: model(x), lambda x, *_: fused(x), [x, *model.parameters()], None)


_MANY = [(256, 256), (256,)] * 100

CASES: dict[str, Callable[[torch.dtype], Case]] = {
    "clip-linear": partial(clip, [(10, 10), (10,)], False),
    "clip-200": partial(clip, _MANY, False),
    "clip-200-clipping": partial(clip, _MANY, True),
    "instance-norm": partial(instance_norm, torch.contiguous_format, torch.contiguous_format),
    "instance-norm-channels-last": partial(instance_norm, torch.channels_last, torch.channels_last),
    "instance-norm-mixed-layouts": partial(instance_norm, torch.channels_last, torch.contiguous_format),
    "swin": swin,
    "ctc": partial(ctc, 1000),
    "ctc-5000": partial(ctc, 5000),
    "swin-stage-inference": partial(swin_stage, False),
    "swin-stage-training": partial(swin_stage, True),
}
