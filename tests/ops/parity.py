"""Compares a function, forward and backward, with an oracle that runs in float64 on the CPU."""

import torch

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
# Of the largest expected value. The interpreter truncates to bfloat16 where a GPU rounds, so that
# gets two steps.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def assert_near(actual, expected, tolerance):
    finite = expected[expected.isfinite()]
    scale = max(finite.abs().max().item(), 1e-2) if finite.numel() else 1.0
    torch.testing.assert_close(
        actual.cpu().double(), expected.cpu().double(), rtol=0, atol=tolerance * scale
    )


def as_tuple(outputs):
    return tuple(outputs) if isinstance(outputs, (tuple, list)) else (outputs,)


def moved(tensor, device):
    """Unlike ``Tensor.to``, this keeps gaps and overlaps."""
    if tensor.device == torch.device(device):
        return tensor.detach()
    storage = tensor.detach().as_strided(
        [tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0
    )
    return storage.to(device).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def assert_parity(function, oracle, inputs, device, tolerance=None):
    """Return the function's outputs, followed by its gradients."""
    tolerance = tolerance or max(TOLERANCE[tensor.dtype] for tensor in inputs if tensor is not None)
    ours = [None if tensor is None else moved(tensor, device).requires_grad_() for tensor in inputs]
    wide = [
        None if tensor is None else tensor.detach().double().requires_grad_() for tensor in inputs
    ]
    actual, expected = as_tuple(function(*ours)), as_tuple(oracle(*wide))
    grads = [torch.randn(output.shape).to(output) for output in actual]
    actual += gradients(actual, ours, grads)
    expected += gradients(expected, wide, [grad.cpu().double() for grad in grads])
    for got, wanted in zip(actual, expected, strict=True):
        assert_near(got, wanted, tolerance)
    return actual


def gradients(outputs, inputs, grads, **options):
    leaves = [tensor for tensor in inputs if tensor is not None]
    return torch.autograd.grad(outputs, leaves, grads, materialize_grads=True, **options)
