"""Clip, instance norm and CTC give what paddlepaddle gives, forward and backward."""

from functools import partial

import numpy as np
import paddle
import pytest
import torch

import doccheck_ops

assert_close = partial(np.testing.assert_allclose, rtol=1e-4, atol=2e-5)


@pytest.fixture(autouse=True, params=["reference", "torch", "native"])
def _backend(request):
    paddle.set_device("cpu")
    with doccheck_ops.use_backend(request.param):
        yield


def random_arrays(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, dtype=np.float32) for shape in shapes]


def assert_same_function(ours, theirs, arrays):
    """Compare the outputs, and the gradients of a sum of their sines."""
    torch_inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
    paddle_inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    actual, expected = ours(*torch_inputs), theirs(*paddle_inputs)
    assert_close(actual.detach().numpy(), expected.numpy())
    actual.sin().sum().backward()
    expected.sin().sum().backward()
    for torch_input, paddle_input in zip(torch_inputs, paddle_inputs, strict=True):
        assert_close(torch_input.grad.numpy(), paddle_input.grad.numpy())


@pytest.mark.parametrize("clip_norm", [0.5, 1e3])
def test_clip(clip_norm):
    grads = random_arrays((10, 10), (10,), (3, 4, 5))
    ours = [torch.nn.Parameter(torch.tensor(grad)) for grad in grads]
    theirs = [paddle.create_parameter(grad.shape, "float32") for grad in grads]
    for parameter, grad in zip(ours, grads, strict=True):
        parameter.grad = torch.tensor(grad)
    ours[1].need_clip = theirs[1].need_clip = False
    doccheck_ops.ClipGradByGlobalNorm(clip_norm)(ours)
    clipped = paddle.nn.ClipGradByGlobalNorm(clip_norm)(
        list(zip(theirs, map(paddle.to_tensor, grads), strict=True))
    )
    for parameter, (_, grad) in zip(ours, clipped, strict=True):
        assert_close(parameter.grad.numpy(), grad.numpy(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("shape", [(2, 3, 7), (2, 3, 4, 5), (2, 3, 2, 3, 4)], ids=str)
def test_instance_norm(shape, affine):
    def theirs(x, weight=None, bias=None):
        return paddle.nn.functional.instance_norm(x, weight=weight, bias=bias)

    assert_same_function(doccheck_ops.instance_norm, theirs, random_arrays(shape, *[3, 3] * affine))


def test_instance_norm_statistics_and_double_backward():
    arrays = random_arrays((2, 3, 4, 5), 3, 3)
    *_, mean, rstd = torch.ops.doccheck_ops.instance_norm(*map(torch.tensor, arrays), 1e-5)
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        y = paddle._C_ops.instance_norm(*map(paddle.assign, arrays), 1e-5)
        expected = paddle.static.Executor().run(fetch_list=y.get_defining_op().results()[1:])
    assert_close(mean.numpy(), expected[0])
    assert_close(rstd.numpy(), expected[1])

    def ours(x, weight, bias):
        return torch.autograd.grad(
            doccheck_ops.instance_norm(x, weight, bias).sin().sum(), x, create_graph=True
        )[0]

    def theirs(x, weight, bias):
        y = paddle.nn.functional.instance_norm(x, weight=weight, bias=bias)
        return paddle.grad(y.sin().sum(), x, create_graph=True)[0]

    assert_same_function(ours, theirs, arrays)


@pytest.mark.parametrize(
    ("reduction", "grad_norm", "blank"),
    [("none", None, 0), ("sum", None, 5), ("mean", None, 0), ("none", "times", 0)],
)
def test_ctc(reduction, grad_norm, blank):
    targets = np.array([[1, 1, 2, 4], [3, 2, 0, 0], [4, 0, 0, 0]], dtype=np.int32)
    labels = targets, np.array([9, 6, 3]), np.array([4, 2, 1])
    options = {"blank": blank, "reduction": reduction}

    def ours(logits):
        return doccheck_ops.ctc_loss(
            logits, *map(torch.tensor, labels), grad_norm=grad_norm, **options
        )

    def theirs(logits):
        tensors = map(paddle.to_tensor, labels)
        return paddle.nn.functional.ctc_loss(
            logits, *tensors, norm_by_times=grad_norm == "times", **options
        )

    assert_same_function(ours, theirs, random_arrays((9, 3, 6)))
