import itertools
from functools import partial

import pytest
import torch
from torch.nn import functional as F

from doccheck_ops import InstanceNorm, instance_norm
from doccheck_ops.backend import current_backend
from doccheck_ops.norm.api import normalise
from ops.parity import DTYPES, assert_near, assert_parity, gradients, moved


def oracle(x, weight=None, bias=None):
    planes = x.reshape(*x.shape[:2], -1)
    y = F.layer_norm(planes, planes.shape[2:])
    y = y if weight is None else y * weight[:, None]
    return (y if bias is None else y + bias[:, None]).view(x.shape)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def with_parameters(x, dtype=None):
    return [x, *torch.randn(2, x.shape[1]).to(dtype or x.dtype)]


def with_gradients(function):
    """Make the first derivatives the outputs, so that their backward is the double backward."""

    def differentiated(grad, *inputs):
        return gradients(function(*inputs), inputs, grad, create_graph=True)

    return differentiated


both_layouts = pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])


@both_layouts
@pytest.mark.parametrize(
    "shape",
    [(3, 5), (2, 3, 1, 5), (1, 1, 7), (2, 37, 3, 5), (2, 3, 2, 3, 5), (1, 2, 2049)],
    ids=str,
)
def test_awkward_shapes(device, layout, shape):
    x = layout(torch.randn(shape))
    y, grad_x, *_ = assert_parity(instance_norm, oracle, with_parameters(x), device)
    for result in [y] if current_backend() == "reference" else [y, grad_x]:
        assert (
            result.is_contiguous() if x.is_contiguous() else result.movedim(1, -1).is_contiguous()
        )


@both_layouts
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("parameter_dtype", [None, torch.float32], ids=str)
def test_dtypes(device, layout, dtype, parameter_dtype):
    inputs = with_parameters(layout(torch.randn(2, 3, 20, 5).to(dtype)), parameter_dtype)
    assert assert_parity(instance_norm, oracle, inputs, device)[0].dtype == dtype


@both_layouts
@pytest.mark.parametrize(
    ("mean", "dtype"), [(0.5, torch.float32), (100, torch.float32), (5, torch.float16)], ids=str
)
def test_planes_that_are_split(device, layout, mean, dtype):
    x = torch.randn(1, 2, 129, 131) + mean + torch.linspace(-1, 1, 129)[:, None]
    assert_parity(instance_norm, oracle, with_parameters(layout(x.to(dtype))), device)


@both_layouts
@pytest.mark.parametrize("mean", [3, 100])
def test_planes_of_a_million_on_the_cpu(layout, mean):
    assert_parity(
        instance_norm,
        oracle,
        with_parameters(layout(torch.randn(2, 2, 1000, 1001) + mean)),
        "cpu",
        3e-5,
    )


@both_layouts
def test_a_large_mean_costs_no_precision(device, layout):
    inputs = with_parameters(layout(torch.randn(2, 3, 9, 11) + 1e5))
    assert_parity(instance_norm, oracle, inputs, device)
    assert_parity(
        with_gradients(instance_norm),
        with_gradients(oracle),
        [torch.randn(2, 3, 9, 11), *inputs],
        device,
    )


@both_layouts
def test_an_outlier_at_the_start_costs_no_precision(device, layout):
    x = torch.randn(1, 2, 9001)
    x[..., 0] = 1e3
    assert_parity(instance_norm, oracle, with_parameters(layout(x)), device)


@both_layouts
def test_a_constant_plane_gives_the_bias(device, layout):
    x, weight, bias = with_parameters(layout(torch.full((2, 3, 5, 7), 123.456)))
    y = instance_norm(x.to(device), weight.to(device), bias.to(device))
    assert_near(y, bias[:, None, None].expand_as(x), 1e-6)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, ::2, 1:, ::3],
        lambda x: x.transpose(2, 3),
        lambda x: channels_last(x)[:, 1:4],
        lambda x: x[:1].expand(2, -1, -1, -1),
    ],
    ids=["sliced", "transposed", "sliced-channels-last", "expanded"],
)
def test_strided_inputs(device, view):
    x = view(torch.randn(2, 6, 5, 7))
    assert_parity(instance_norm, oracle, [x, *torch.randn(x.shape[1], 2).T], device)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0, 5)], ids=str)
def test_empty_inputs(device, shape):
    inputs = [tensor.to(device).requires_grad_() for tensor in with_parameters(torch.ones(shape))]
    y = instance_norm(*inputs)
    first = gradients(y, inputs, y, create_graph=True)
    second = gradients(sum(grad.sum() for grad in first), inputs, None)
    assert y.shape == shape
    torch.testing.assert_close(
        [*first, *second], [torch.zeros_like(tensor) for tensor in inputs * 2]
    )


@both_layouts
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2, 3, 4, 5), torch.float32), ((1, 2, 8200), torch.float32), ((2, 3, 20), torch.bfloat16)],
    ids=str,
)
def test_double_backward(device, layout, shape, dtype):
    inputs = [
        torch.randn(shape).to(dtype),
        *with_parameters(layout((2 * torch.randn(shape) + 1).to(dtype))),
    ]
    assert_parity(with_gradients(instance_norm), with_gradients(oracle), inputs, device)


OPTIONAL_STATES = [
    states
    for states in itertools.product(["learned", "frozen"], *[["learned", "frozen", "absent"]] * 2)
    if "learned" in states
]


def in_states(tensors, states):
    pairs = zip(tensors, states, strict=True)
    return [
        None if state == "absent" else tensor.detach().requires_grad_(state == "learned")
        for tensor, state in pairs
    ]


@both_layouts
@pytest.mark.parametrize("states", OPTIONAL_STATES, ids="-".join)
def test_gradgradcheck_with_every_combination_of_optional_inputs(layout, states):
    inputs = in_states(with_parameters(layout(torch.randn(2, 2, 3, dtype=torch.float64))), states)
    assert torch.autograd.gradcheck(instance_norm, inputs)
    assert torch.autograd.gradgradcheck(instance_norm, inputs)


@pytest.mark.parametrize("states", OPTIONAL_STATES, ids="-".join)
def test_a_gradient_penalty_with_every_combination_of_optional_inputs(triton_device, states):
    def penalised(function, tensors):
        inputs = in_states(tensors, states)
        leaves = [tensor for tensor in inputs if tensor is not None and tensor.requires_grad]
        first = gradients(function(*inputs).sin().sum(), leaves, None, create_graph=True)
        return gradients(sum(grad.square().sum() for grad in first), leaves, None)

    tensors = with_parameters(torch.randn(2, 3, 7))
    actual = penalised(instance_norm, [moved(tensor, triton_device) for tensor in tensors])
    for got, wanted in zip(
        actual, penalised(oracle, [tensor.double() for tensor in tensors]), strict=True
    ):
        assert_near(got, wanted, 1e-4)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 37, 3, 50), (1, 8, 2, 33, 35)], ids=str)
def test_channels_last_input_can_be_written_contiguous(device, dtype, shape):
    inputs = with_parameters(channels_last(torch.randn(shape).to(dtype)))
    y, *_ = assert_parity(partial(normalise, eps=1e-5, contiguous=True), oracle, inputs, device)
    assert y.is_contiguous()


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 4, 5), r"batch of shape \(N, 3, ...\)"),
        ((3, 8, 8), "unsqueeze"),
        ((3,), "batch of shape"),
        ((2, 3, 1, 1), "more than one position"),
        ((3, 3), "more than one position"),
    ],
    ids=str,
)
def test_the_module_refuses_what_it_would_misread(affine, shape, message):
    norm = InstanceNorm(3, affine=affine)
    for module in (norm, torch.fx.symbolic_trace(norm)):
        with pytest.raises(ValueError, match=message):
            module(torch.randn(shape))


def test_the_raw_op_returns_flat_statistics():
    x = torch.randn(2, 3, 4, 5).half()
    _, mean, rstd = torch.ops.doccheck_ops.instance_norm(x, None, None, 0.1)
    variance, expected_mean = torch.var_mean(x.float().flatten(0, 1), (1, 2), correction=0)
    torch.testing.assert_close((mean, rstd), (expected_mean, (variance + 0.1).rsqrt()))


@pytest.mark.parametrize("affine", [True, False])
def test_the_module_stands_in_for_torchs(affine):
    theirs, ours = (
        torch.nn.InstanceNorm2d(3, eps=0.1, affine=affine),
        InstanceNorm(3, eps=0.1, affine=affine),
    )
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(2, 3, 4, 5)
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": torch.ones(3)}, ValueError, r"x: expected .* rank 2 to 5, got \(3,\)"),
        ({"x": torch.ones([1] * 6)}, ValueError, "x: expected .* rank 2 to 5"),
        ({"x": torch.ones(2, 3, 4).long()}, TypeError, "x: expected float16"),
        ({"weight": torch.ones(4)}, ValueError, r"weight: expected shape \(3,\), got \(4,\)"),
        (
            {"bias": torch.ones(3, device="meta")},
            ValueError,
            "bias: expected a tensor on device cpu",
        ),
        ({"x": torch.ones(2, 3, 1, 1)}, ValueError, "x: expected more than one position"),
        ({"eps": -1.0}, ValueError, "eps: expected a number >= 0"),
    ],
)
def test_argument_errors(change, error, message):
    with pytest.raises(error, match=message):
        instance_norm(**{"x": torch.ones(2, 3, 4)} | change)
