"""What the op benchmarks time: each op beside the usual torch call, on the same inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

import doccheck_ops

Function = Callable[..., Tensor | tuple[Tensor, ...]]
# Returns a tensor with the same shape and values in some memory layout.
Layout = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Case:
    """``inputs`` that require a gradient make it a forward and backward case."""

    usual: Function
    ours: Function
    inputs: Sequence[Tensor]
    # The bytes that any implementation has to read and write.
    least_traffic: int
    gradient_layout: Layout = Tensor.contiguous
    # torch's CTC reads its lengths on the host, which a CUDA graph cannot hold.
    usual_can_be_captured: bool = True

    def steps(self, functions: dict[str, Function]) -> dict[str, Callable[[], object]]:
        """Return one forward and backward of each function, all with the same gradients."""
        leaves = [tensor for tensor in self.inputs if tensor.requires_grad]
        if not leaves:
            return {name: partial(function, *self.inputs) for name, function in functions.items()}
        outputs = self.ours(*self.inputs)
        listed = outputs if isinstance(outputs, tuple) else [outputs]
        grads = [self.gradient_layout(torch.randn_like(output)) for output in listed]

        def step(function: Function) -> object:
            return torch.autograd.grad(function(*self.inputs), leaves, grads)

        return {name: partial(step, function) for name, function in functions.items()}


def channels_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def transposed(first: int, second: int) -> Layout:
    return lambda x: x.transpose(first, second).contiguous().transpose(first, second)


def sliced(x: Tensor) -> Tensor:
    """Leave a gap after each row."""
    return F.pad(x, (0, 3))[..., :-3]


def _leaf(dtype: torch.dtype, shape: Sequence[int], layout: Layout = Tensor.contiguous) -> Tensor:
    return layout(torch.randn(shape, dtype=dtype)).requires_grad_()


def clip(
    shapes: Sequence[Sequence[int]],
    clipping: bool,
    dtype: torch.dtype,
    layout: Layout = Tensor.contiguous,
) -> Case:
    parameters = [_leaf(dtype, shape, layout) for shape in shapes]
    for parameter in parameters:
        parameter.grad = layout(0.1 * torch.randn_like(parameter))
    size = sum(parameter.nbytes for parameter in parameters)
    usual, ours = torch.nn.utils.clip_grad_norm_, doccheck_ops.clip_grad_norm_
    if not clipping:
        return Case(partial(usual, parameters, 1e4), partial(ours, parameters, 1e4), [], size)
    first = parameters[0].grad

    def after_growth(function: Function) -> Tensor:
        # Without this, the call before would have left nothing to clip. The limit is so near the
        # norm that the other gradients stay clear of subnormal numbers.
        first.fill_(1.0)
        return function(parameters, 0.9999 * first.numel() ** 0.5)

    return Case(partial(after_growth, usual), partial(after_growth, ours), [], 3 * size)


def instance_norm(
    shape: Sequence[int],
    layout: Layout,
    gradient_layout: Layout,
    dtype: torch.dtype,
    affine: bool = True,
) -> Case:
    def usual(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return F.instance_norm(x, weight=weight, bias=bias)

    inputs = [_leaf(dtype, shape, layout), *(_leaf(dtype, shape[1:2]) for _ in range(2 * affine))]
    return Case(usual, doccheck_ops.instance_norm, inputs, 5 * inputs[0].nbytes, gradient_layout)


def swin(
    shape: Sequence[int],
    window: int,
    shift: int,
    dtype: torch.dtype,
    layout: Layout = Tensor.contiguous,
) -> Case:
    batch, height, width, channels = shape

    def usual(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        summed = x + residual
        image = F.layer_norm(summed, [channels], weight, bias).view(shape)
        image = image.roll((-shift, -shift), (1, 2)) if shift else image
        split = image.view(batch, height // window, window, width // window, window, channels)
        return summed, split.transpose(2, 3).reshape(-1, window * window, channels)

    geometry = {"resolution": (height, width), "window_size": window, "shift_size": shift}
    tokens = batch, height * width, channels
    inputs = [
        _leaf(dtype, tokens, layout),
        _leaf(dtype, tokens),
        _leaf(dtype, [channels]),
        _leaf(dtype, [channels]),
    ]
    return Case(
        usual,
        partial(doccheck_ops.preln_layernorm_shift_partition, **geometry),
        inputs,
        8 * inputs[0].nbytes,
    )


def ctc(
    shape: Sequence[int],
    dtype: torch.dtype,
    layout: Layout = Tensor.contiguous,
    ragged: bool = False,
) -> Case:
    frames, batch, vocabulary, size = shape
    logits = _leaf(dtype, (frames, batch, vocabulary), layout)
    lengths = [
        torch.randint((most + 1) // 2 if ragged else most, most + 1, [batch])
        for most in (frames, size)
    ]
    labels = torch.randint(1, vocabulary, (batch, size)), *lengths
    # torch has no CTC in half precision.
    wide = torch.promote_types(dtype, torch.float32)

    def usual(logits: Tensor) -> Tensor:
        return F.ctc_loss(logits.log_softmax(2, dtype=wide), *labels)

    def ours(logits: Tensor) -> Tensor:
        return doccheck_ops.ctc_loss(logits, *labels)

    return Case(usual, ours, [logits], 3 * logits.nbytes, usual_can_be_captured=False)


_MANY = [(256, 256), (256,)] * 100
_PLAIN = Tensor.contiguous

CASES: dict[str, Callable[[torch.dtype], Case]] = {
    "clip-tiny": partial(clip, [(10, 10), (10,)], False),
    "clip-200": partial(clip, _MANY, False),
    "clip-200-clipped": partial(clip, _MANY, True),
    "norm-2d": partial(instance_norm, (16, 64, 128, 128), _PLAIN, _PLAIN),
    "norm-3d": partial(instance_norm, (2, 32, 64, 64, 64), _PLAIN, _PLAIN),
    "norm-channels-last": partial(instance_norm, (16, 64, 128, 128), channels_last, channels_last),
    "norm-odd": partial(instance_norm, (12, 48, 150, 150), _PLAIN, _PLAIN),
    "norm-odd-channels-last": partial(
        instance_norm, (12, 48, 150, 150), channels_last, channels_last
    ),
    "norm-mixed-layouts": partial(instance_norm, (16, 64, 128, 128), channels_last, _PLAIN),
    "swin-stage-1": partial(swin, (32, 56, 56, 96), 7, 3),
    "swin-stage-3": partial(swin, (32, 14, 14, 384), 7, 3),
    "ctc-1000": partial(ctc, (400, 32, 1000, 80)),
    "ctc-5000": partial(ctc, (400, 32, 5000, 80)),
    "ctc-characters": partial(ctc, (750, 8, 32, 200)),
    "ctc-single": partial(ctc, (500, 1, 32, 100)),
}

# Only these outlast the host's time for a call on a fast GPU.
LARGE_CASES: dict[str, Callable[[torch.dtype], Case]] = {
    "large-clip": partial(clip, [(4096, 1024), (4096,)] * 200, True),
    "large-norm-3d": partial(instance_norm, (2, 32, 128, 128, 128), _PLAIN, _PLAIN),
    "large-norm-channels-last": partial(
        instance_norm, (1, 32, 128, 128, 128), channels_last, channels_last
    ),
    "large-norm-odd": partial(instance_norm, (64, 128, 150, 150), _PLAIN, _PLAIN),
    "large-swin": partial(swin, (512, 56, 56, 96), 7, 3),
    "large-ctc": partial(ctc, (800, 64, 5001, 150)),
}
